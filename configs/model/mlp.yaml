# @package _global_
# A dense network on running summaries.
model:
  name: mlp
  hidden_size: 64
  layers: 2
  dropout: 0.3
  variable_dropout: 0.25
  measurement_dropout: 0.3
  summaries: [latest, first, mean, highest, lowest, deviation, mean_deviation, freshness, rate]
