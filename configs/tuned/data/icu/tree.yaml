# @package _global_
model:
  leaves: 24
  min_leaf: 400
  max_rows: 60000
explain: [shap]
