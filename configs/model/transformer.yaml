# @package _global_
# ICU and event logs: a Transformer, causal over hours or pooled over events.
model:
  name: transformer
  hidden_size: 48
  depth: 2
  heads: 2
  window: 48
  bag_size: 0
  dropout: 0.2
