# @package _global_
optimizer:
  learning_rate: 0.005
trainer:
  max_epochs: 8
