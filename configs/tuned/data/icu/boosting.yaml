# @package _global_
model:
  trees: 300
  leaves: 12
  min_leaf: 200
  features: 0.1
  max_rows: 200000
encoder:
  summaries: [latest, first, mean, highest, lowest, deviation, freshness, rate, recent, recent_rate, change, recent_highest, recent_lowest, trend, spread]
explain: [shap]
