experiment: images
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
  target: null
  drop: []
  keep: []
  split: null
  subgroups: []
  credit: null
  simulated_cases: 60
  size: 16
  colour: null
  id: null
  positive: null
  classes: []
model:
  name: classifier_explainer
  filters: 2
  dropout: 0.2
  coverage: 0.15
  sparsity: 0.3
  smoothness: 0.1
  outside: 0.0
encoder:
  jitter: 1.0
  flip: true
optimizer:
  learning_rate: 0.005
  weight_decay: 0.05
  patience: 20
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
