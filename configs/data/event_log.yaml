# @package _global_
defaults:
  - event_log_settings@data
encoder:
  embedding_size: 64
  attribute_dropout: 0.2
  value_dropout: 0.35
explain: [lrp, lime]
