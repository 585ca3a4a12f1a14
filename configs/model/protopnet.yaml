# @package _global_
# EEG and images: parts of the case look like parts of training cases.
model:
  name: protopnet
  filters: 16
  prototypes: 10
  depth: 16
  cluster: 0.05
  separation: 0.02
  l1: 0.02
  outside: 0.0
  backbone: none
