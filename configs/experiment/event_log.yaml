# @package _global_
# An XES, CSV or Parquet log from data.path, or a simulated one without it.
defaults:
  - override /data: event_log
  - override /model: lstm
experiment: event_log
