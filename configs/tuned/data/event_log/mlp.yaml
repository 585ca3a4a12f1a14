# @package _global_
model:
  layers: 1
  hidden_size: 256
optimizer:
  learning_rate: 0.005
  patience: 8
trainer:
  max_epochs: 16
explainer:
  cases: 32
  probe: true
