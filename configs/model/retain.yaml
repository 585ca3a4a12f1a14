# @package _global_
# ICU and event logs: RETAIN, whose score is a sum of exact contributions.
model:
  name: retain
  embedding_size: 32
  hidden_size: 16
  visits: 6
  dropout: 0.2
explain: [contributions]
