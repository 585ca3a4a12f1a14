# @package _global_
# One decision tree.
model:
  name: tree
  leaves: 10
  min_leaf: 5
  max_rows: null
