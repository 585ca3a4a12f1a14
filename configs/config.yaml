# Every key is typed in wardlight/config/settings.py. Later entries override earlier ones.
defaults:
  - settings
  - _self_
  - data: icu
  - trainer: default
  - explain@explainer: default
  - model: sofa_concept
  - optional tuned/data: ${data}/${model}
  - experiment: icu
  - optional tuned/experiment: ${experiment}/${model}
