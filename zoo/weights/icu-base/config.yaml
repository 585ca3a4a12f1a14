experiment: icu
data:
  url: null
  needs_path: false
  public: true
  validation_share: 0.1
  test_share: 0.2
  split_seed: null
  batch_size: 128
  workers: 0
  encoding: utf-8-sig
  decimal: null
  missing: []
  trust: []
  limits: false
  date_order: null
  sheet: null
  names: []
  target: null
  drop: []
  keep: []
  split: null
  subgroups: []
  credit: null
  simulated_cases: 2000
  static: []
  mapping: null
  target_time: null
  units: {}
  target_type: null
  horizon: 24
  at: null
  icu_death_only: false
model:
  name: multitask
  hidden_size: 96
  projection_size: 64
  dropout: 0.1
encoder:
  summaries:
  - latest
  - mean
  - deviation
  - mean_deviation
  - freshness
  variable_dropout: 0.25
  measurement_dropout: 0.3
optimizer:
  learning_rate: 0.008
  weight_decay: 0.1
  patience: 5
pretrained: null
finetune:
  freeze: auto
  encoder_rate: 0.3
  recalibrate: false
  compare: true
trainer:
  max_epochs: 6
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  gradient_clip_val: 1.0
  enable_progress_bar: true
explain:
- ig
explainer:
  cases: 64
  every_n_epochs: 0
  hour: null
  since: null
  concept: null
  by_event: false
  probe: false
  layer: null
  latent_cases: 500
  ig:
    tolerance: 0.01
  occlusion:
    cells: true
  shap:
    samples: 1024
  lime:
    samples: 2048
  lrp:
    epsilon: 0.01
    gamma: 0.25
  activation_maximization:
    layer: null
    unit: null
    steps: 100
    decay: 0.05
    smoothing: 0.1
wandb:
  mode: offline
  project: wardlight
  entity: null
  tags: []
folds: 1
seed: 0
test: true
