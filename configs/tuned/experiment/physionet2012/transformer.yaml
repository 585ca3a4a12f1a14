# @package _global_
optimizer:
  learning_rate: 0.004
trainer:
  max_epochs: 6
