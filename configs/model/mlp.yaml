# @package _global_
# A dense network.
model:
  name: mlp
  hidden_size: 64
  layers: 2
  dropout: 0.3
