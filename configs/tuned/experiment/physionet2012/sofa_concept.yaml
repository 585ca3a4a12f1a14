# @package _global_
# One label for each stay is little to learn from, so this set needs a teacher.
model:
  teacher: 0.8
encoder:
  variable_dropout: 0.15
  measurement_dropout: 0.15
optimizer:
  learning_rate: 0.008
  weight_decay: 0.02
trainer:
  max_epochs: 6
