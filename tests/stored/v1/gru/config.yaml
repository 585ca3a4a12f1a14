experiment: event_log
data:
  url: null
  needs_path: false
  public: false
  validation_share: 0.15
  test_share: 0.2
  split_seed: null
  batch_size: 16
  workers: 0
  encoding: utf-8-sig
  decimal: null
  missing: []
  date_order: null
  sheet: null
  names: []
  target: null
  drop: []
  keep: []
  split: null
  subgroups: []
  credit: null
  simulated_cases: 100
  positive: null
  id: null
  categorical: []
  labels: {}
  units: {}
  target_activity: null
  prefix: null
  case: null
  activity: null
  time: null
  attributes: null
  static: null
  positions: null
  cleaning: null
model:
  name: gru
  hidden_size: 2
encoder:
  embedding_size: 3
  attribute_dropout: 0.2
  value_dropout: 0.35
optimizer:
  learning_rate: 0.0025
  weight_decay: 0.05
  patience: 5
pretrained: null
finetune:
  freeze: gradual
  encoder_rate: 0.3
  recalibrate: false
trainer:
  max_epochs: 3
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
folds: 1
seed: 0
test: true
