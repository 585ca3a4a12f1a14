# @package _global_
encoder:
  summaries: [latest, first, mean, highest, lowest, deviation, mean_deviation, freshness, rate, recent, recent_rate]
  variable_dropout: 0.1
  measurement_dropout: 0.1
optimizer:
  learning_rate: 0.008
