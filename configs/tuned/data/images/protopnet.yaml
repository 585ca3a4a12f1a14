# @package _global_
explain: [prototypes, occlusion]
model:
  outside: 2.0
  backbone: auto
