# @package _global_
# ICU and event logs: an LSTM, the concept net's twin without concepts.
model:
  name: lstm
  hidden_size: 64
  projection_size: 48
  bag_size: 0
  dropout: 0.2
