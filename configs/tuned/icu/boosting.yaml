# @package _global_
model:
  trees: 300
  leaves: 12
  min_leaf: 200
  features: 0.1
  max_rows: 200000
explain: [shap]
