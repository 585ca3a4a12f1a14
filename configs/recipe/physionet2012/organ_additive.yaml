# @package _global_
# One label for each stay is little to learn from, so this set needs the L1 penalty.
model:
  sparsity: 5.0e-5
trainer:
  max_epochs: 8
