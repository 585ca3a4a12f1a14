# @package _global_
# Logistic regression on running summaries.
model:
  name: logistic
  penalty: 0.02
  summaries: [latest, first, mean, highest, lowest, deviation, mean_deviation, freshness, rate]
  max_rows: 60000
explain: [shap]
