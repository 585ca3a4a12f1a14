# @package _global_
model:
  depth: 1
  window: 16
  bag_size: 128
encoder:
  value_dropout: 0.55
optimizer:
  learning_rate: 0.005
  patience: 4
trainer:
  max_epochs: 16
explain: [lrp]
explainer:
  cases: 32
