# @package _global_
# ICU and event logs: a GRU, and the example of how to add a model.
model:
  name: gru
  hidden_size: 64
explain: [shap]  # a log's default, lrp, has no rule for a GRU
