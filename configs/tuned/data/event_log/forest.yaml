# @package _global_
model:
  min_leaf: 1
  features: 0.2
  balanced: false
explain: [lime]
explainer:
  cases: 32
