# @package _global_
# ICU: a recurrent branch for each organ, whose terms add up to the log-odds.
model:
  name: organ_additive
  hidden_size: 16
  members: 3
  dropout: 0.2
  sparsity: 0.0
  concept_weight: 0.3
  teacher: 0.0
