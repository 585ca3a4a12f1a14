# @package _global_
# An LSTM whose risk is a weighted sum of six SOFA forecasts.
model:
  name: sofa_concept
  hidden_size: 64
  projection_size: 48
  dropout: 0.2
  variable_dropout: 0.25
  measurement_dropout: 0.3
  summaries: [latest, mean, deviation, mean_deviation, freshness]
  concept_weight: 1.0
  bypass_penalty: 0.2
