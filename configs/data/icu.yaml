# @package _global_
defaults:
  - icu_settings@data
encoder:
  summaries: []  # by default, those that suit the model
  variable_dropout: 0.25
  measurement_dropout: 0.3
