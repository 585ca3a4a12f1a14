experiment: physionet2012
data:
  url: https://www.physionet.org/files/challenge-2012/1.0.0/
  needs_path: false
  public: false
  validation_share: 0.15
  test_share: 0.2
  split_seed: null
  batch_size: 64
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
  where: null
  first_stays: false
  min_hours: null
  outcome: null
  stage: null
  horizon: 24
  at: null
  icu_death_only: false
model:
  name: organ_additive
  hidden_size: 16
  members: 6
  dropout: 0.1
  sparsity: 1.0e-05
  concept_weight: 0.3
  teacher: 0.8
encoder:
  summaries:
  - latest
  - first
  - mean
  - highest
  - lowest
  - deviation
  - mean_deviation
  - freshness
  - rate
  - recent
  - recent_rate
  variable_dropout: 0.1
  measurement_dropout: 0.1
optimizer:
  learning_rate: 0.008
  weight_decay: 0.05
  patience: 5
pretrained: null
finetune:
  freeze: gradual
  encoder_rate: 0.3
  recalibrate: false
trainer:
  max_epochs: 6
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  gradient_clip_val: 1.0
  enable_progress_bar: false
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
  mode: disabled
  project: wardlight
  entity: null
  tags: []
folds: 5
seed: 0
test: true
