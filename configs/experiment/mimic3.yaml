# @package _global_
# MIMIC-III, from the folder with ICUSTAYS.csv.gz: death in hospital within 24 h.
experiment: mimic3
data:
  needs_path: true
