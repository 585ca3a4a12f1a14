# @package _global_
# EDF recordings with seizure marks from data.path, or simulated ones without it.
defaults:
  - override /data: eeg
  - override /model: cnn
experiment: eeg
optimizer:
  learning_rate: 0.005
  patience: 8
trainer:
  max_epochs: 20
