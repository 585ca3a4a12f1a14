# @package _global_
# The Bonn segments: seizure (set S) against the rest.
defaults:
  - override /data: eeg
  - override /model: cnn
experiment: bonn_eeg
data:
  needs_path: true
  window: 23.6
  rate: 173.61
optimizer:
  learning_rate: 0.005
  patience: 20
trainer:
  max_epochs: 25
