# @package _global_
model:
  trees: 400
  min_leaf: 600
  max_rows: 600000
