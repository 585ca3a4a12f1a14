# @package _global_
# One label for each stay is little to learn from, so this set needs a teacher and the L1 penalty.
model:
  members: 6
  dropout: 0.1
  sparsity: 1.0e-5
  teacher: 0.8
trainer:
  max_epochs: 6
