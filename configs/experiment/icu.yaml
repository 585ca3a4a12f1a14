# @package _global_
# ICU stays from data.path, or a simulated cohort without one.
experiment: icu
data:
  batch_size: 32
optimizer:
  learning_rate: 0.01
