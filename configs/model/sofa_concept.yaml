# @package _global_
# ICU: an LSTM whose log-odds are a weighted sum of six SOFA forecasts, and the other findings.
model:
  name: sofa_concept
  hidden_size: 64
  projection_size: 48
  dropout: 0.2
  concept_weight: 1.0
  bypass_penalty: 0.0
  teacher: 0.0
  version: 2
