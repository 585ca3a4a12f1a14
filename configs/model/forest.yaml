# @package _global_
# A random forest.
model:
  name: forest
  trees: 300
  min_leaf: 5
  features: null
  balanced: true
  rows_per_tree: 20000
  max_rows: null
