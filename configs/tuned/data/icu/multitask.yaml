# @package _global_
encoder:
  summaries: [latest, mean, deviation, mean_deviation, freshness]
trainer:
  max_epochs: 6
