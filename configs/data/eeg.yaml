# @package _global_
defaults:
  - eeg_settings@data
encoder:
  jitter: 1.0
  flip: true
explain: [lrp, activation_maximization]
