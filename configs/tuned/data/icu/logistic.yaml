# @package _global_
model:
  max_rows: 60000
explain: [shap]
