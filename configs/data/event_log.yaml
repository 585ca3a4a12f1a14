# @package _global_
defaults:
  - event_log_settings@data
encoder:
  embedding_size: 64
  attribute_dropout: 0.5
explain: [lrp, lime]
