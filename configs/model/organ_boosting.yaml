# @package _global_
# ICU: boosted trees, each of which reads one organ, so that the organs' terms are exact.
model:
  name: organ_boosting
  trees: 500
  learning_rate: 0.05
  leaves: 8
  min_leaf: 100
  features: 0.1
  max_rows: 100000
