# @package _global_
# A random forest on running summaries.
model:
  name: forest
  trees: 200
  min_leaf: 20
  features: null
  summaries: [latest, first, mean, highest, lowest, deviation, mean_deviation, freshness, rate]
  max_rows: 30000
explain: [shap]
