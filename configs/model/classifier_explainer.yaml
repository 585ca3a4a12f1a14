# @package _global_
# EEG and images: a classifier that sees only what its own mask lets through.
model:
  name: classifier_explainer
  filters: 16
  dropout: 0.2
  coverage: 0.15
  sparsity: 0.3
  smoothness: 0.1
  outside: 0.0
  backbone: none
