# @package _global_
# Hundreds of running summaries go together, and need a penalty.
model:
  penalty: 0.02
  max_rows: 60000
