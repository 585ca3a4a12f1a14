# @package _global_
# BreastMNIST: malignancy in breast ultrasound, on its official split.
defaults:
  - override /data: images
  - override /model: cnn
experiment: breastmnist
data:
  url: https://zenodo.org/records/10519652/files/breastmnist.npz?download=1
  credit: MedMNIST v2 (Yang et al. 2023), under CC BY 4.0. Its images are those of BUSI, which is therefore no external test
  classes: [malignant, not_malignant]
  positive: malignant
model:
  backbone: none
optimizer:
  learning_rate: 0.005
  patience: 40
trainer:
  max_epochs: 80
