# @package _global_
# One decision tree on running summaries.
model:
  name: tree
  leaves: 24
  min_leaf: 400
  summaries: [latest, first, mean, highest, lowest, deviation, mean_deviation, freshness, rate]
  max_rows: 60000
explain: [shap]
