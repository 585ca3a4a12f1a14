# @package _global_
model:
  hidden_size: 16
  dropout: 0.2
optimizer:
  learning_rate: 0.01
  patience: 15
trainer:
  max_epochs: 60
