# @package _global_
# One label for each stay is little to learn from, so this set needs a teacher and the L1 penalty.
model:
  sparsity: 1.0e-5
  teacher: 0.8
trainer:
  max_epochs: 10
