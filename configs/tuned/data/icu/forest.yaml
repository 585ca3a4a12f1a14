# @package _global_
model:
  trees: 200
  min_leaf: 20
  balanced: false
  max_rows: 30000
explain: [shap]
