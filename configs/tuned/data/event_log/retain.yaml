# @package _global_
model:
  embedding_size: 64
  hidden_size: 48
  dropout: 0.4
optimizer:
  learning_rate: 0.005
  patience: 4
trainer:
  max_epochs: 16
explainer:
  cases: 32
