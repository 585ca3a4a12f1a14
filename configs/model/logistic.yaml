# @package _global_
# Logistic regression.
model:
  name: logistic
  penalty: 0.02
  max_rows: null
