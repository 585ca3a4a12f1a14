# @package _global_
encoder:
  summaries: [latest, first, mean, highest, lowest, deviation, freshness, rate, recent, recent_rate, change, recent_highest, recent_lowest, trend, spread]
explain: [shap]
