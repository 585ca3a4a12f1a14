# @package _global_
# ICU: the LSTM of icu-base and of `wardlight pretrain`, with a head that also reads its inputs.
model:
  name: multitask
  hidden_size: 96
  projection_size: 64
  dropout: 0.1
