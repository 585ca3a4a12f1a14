experiment: table
data:
  url: null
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
  date_order: null
  sheet: null
  names: []
  split: null
  simulated_cases: 200
  target: null
  positive: null
  id: null
  drop: []
  keep: []
  categorical: []
  labels: {}
  units: {}
  smote: false
  select: false
model:
  name: boosting
  trees: 3
  learning_rate: 0.03
  leaves: 8
  min_leaf: 10
  features: 0.3
  max_rows: null
encoder: {}
optimizer:
  learning_rate: 0.0025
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
