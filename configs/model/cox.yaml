# @package _global_
# Survival times: Cox's proportional hazards model.
model:
  name: cox
  penalty: 0.0
  max_rows: null
explain: [shap]
