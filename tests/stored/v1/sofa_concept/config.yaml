experiment: icu
data:
  url: null
  needs_path: false
  public: false
  validation_share: 0.15
  test_share: 0.2
  split_seed: null
  batch_size: 32
  workers: 0
  encoding: utf-8-sig
  decimal: null
  missing: []
  date_order: null
  sheet: null
  names: []
  split: null
  simulated_cases: 2000
  static: []
  mapping: null
  target: null
  target_time: null
  horizon: 24
  icu_death_only: false
model:
  name: sofa_concept
  hidden_size: 3
  projection_size: 3
  dropout: 0.2
  concept_weight: 1.0
  bypass_penalty: 0.2
encoder:
  summaries: []
  variable_dropout: 0.25
  measurement_dropout: 0.3
optimizer:
  learning_rate: 0.01
  weight_decay: 0.05
  patience: 5
trainer:
  max_epochs: 2
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  gradient_clip_val: 1.0
  enable_progress_bar: false
explain: []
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
wandb:
  mode: disabled
  project: wardlight
  entity: null
  tags: []
folds: 1
seed: 0
test: true
