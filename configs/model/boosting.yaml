# @package _global_
# Gradient-boosted trees.
model:
  name: boosting
  trees: 200
  learning_rate: 0.03
  leaves: 8
  min_leaf: 10
  features: 0.3
  max_rows: null
