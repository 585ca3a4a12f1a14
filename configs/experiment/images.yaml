# @package _global_
# Images in class folders, a table or a MedMNIST file, or simulated ones without data.path.
defaults:
  - override /data: images
  - override /model: cnn
experiment: images
optimizer:
  learning_rate: 0.005
  patience: 20
trainer:
  max_epochs: 30
