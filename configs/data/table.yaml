# @package _global_
defaults:
  - table_settings@data
explain: [shap, lime]
