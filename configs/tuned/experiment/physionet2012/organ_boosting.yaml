# @package _global_
# A stay's hours share one label, so a few of them teach as much as all.
model:
  max_rows: 24000
