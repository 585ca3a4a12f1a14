# @package _global_
# PhysioNet 2019: sepsis, hour by hour, with the challenge's utility score.
defaults:
  - override /model: boosting
experiment: physionet2019
data:
  needs_path: true
  batch_size: 128
trainer:
  max_epochs: 8
