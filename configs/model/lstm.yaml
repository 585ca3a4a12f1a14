# @package _global_
# The concept net's twin, without concepts.
model:
  name: lstm
  hidden_size: 64
  projection_size: 48
  dropout: 0.2
  variable_dropout: 0.25
  measurement_dropout: 0.3
  summaries: [latest, mean, deviation, mean_deviation, freshness]
