# @package _global_
# Gradient-boosted trees on running summaries.
model:
  name: boosting
  trees: 300
  learning_rate: 0.03
  leaves: 12
  min_leaf: 200
  features: 0.1
  summaries: [latest, first, mean, highest, lowest, deviation, mean_deviation, freshness, rate]
  max_rows: 60000
explain: [shap]
