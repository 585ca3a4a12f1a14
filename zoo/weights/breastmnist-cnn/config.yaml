experiment: breastmnist
data:
  url: https://zenodo.org/records/10519652/files/breastmnist.npz?download=1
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
  credit: MedMNIST v2 (Yang et al. 2023), under CC BY 4.0. Its images are those of
    BUSI, which is therefore no external test
  simulated_cases: 1000
  size: null
  colour: null
  id: null
  positive: malignant
  classes:
  - malignant
  - not_malignant
model:
  name: cnn
  filters: 16
  members: 4
  dropout: 0.2
encoder:
  jitter: 1.0
  flip: true
optimizer:
  learning_rate: 0.005
  weight_decay: 0.05
  patience: 40
pretrained: null
finetune:
  freeze: gradual
  encoder_rate: 0.3
  recalibrate: false
trainer:
  max_epochs: 80
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  gradient_clip_val: 1.0
  enable_progress_bar: true
explain:
- lrp
- activation_maximization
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
