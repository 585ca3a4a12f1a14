# Every key is typed, and described, in wardlight/settings.py.
defaults:
  - settings
  - _self_
  - data: icu
  - trainer: default
  - explain@explainer: default
  - model: sofa_concept
  - experiment: icu
