# @package _global_
# MIMIC-IV, from the folder with hosp/ and icu/: death in hospital within 24 h.
experiment: mimic4
data:
  needs_path: true
