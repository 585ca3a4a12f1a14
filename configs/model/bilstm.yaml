# @package _global_
# Event logs: an LSTM that reads in both directions.
model:
  name: bilstm
  hidden_size: 64
  projection_size: 48
  bag_size: 0
  dropout: 0.2
