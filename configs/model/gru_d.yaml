# @package _global_
# ICU and event logs: GRU-D, whose inputs and state fade between measurements.
model:
  name: gru_d
  hidden_size: 48
  bag_size: 0
  dropout: 0.2
