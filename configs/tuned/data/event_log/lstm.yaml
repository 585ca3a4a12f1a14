# @package _global_
model:
  bag_size: 128
  dropout: 0.4
optimizer:
  learning_rate: 0.005
  patience: 8
trainer:
  max_epochs: 16
explainer:
  cases: 32
  probe: true
