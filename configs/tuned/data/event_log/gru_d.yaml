# @package _global_
model:
  bag_size: 128
  dropout: 0.4
optimizer:
  learning_rate: 0.005
  patience: 4
explain: [lrp]
explainer:
  cases: 32
