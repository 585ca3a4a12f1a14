# @package _global_
# A table from data.path with the outcome in data.target, or a simulated one without it.
defaults:
  - override /data: table
  - override /model: forest
experiment: table
