# @package _global_
model:
  outside: 2.0
  backbone: auto
