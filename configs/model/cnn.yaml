# @package _global_
# EEG and images: a convolutional network, the black-box twin.
model:
  name: cnn
  filters: 16
  members: 1
  dropout: 0.2
  outside: 0.0
  backbone: none
