experiment: heart_failure
data:
  url: https://archive.ics.uci.edu/ml/machine-learning-databases/00519/heart_failure_clinical_records_dataset.csv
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
  target: DEATH_EVENT
  drop:
  - time
  keep: []
  split: null
  subgroups: []
  credit: Chicco and Jurman 2020, UCI Machine Learning Repository, under CC BY 4.0
  simulated_cases: 1000
  positive: null
  id: null
  categorical: []
  labels:
    DEATH_EVENT: death during follow-up
    age: Age
    anaemia: Anaemia
    creatinine_phosphokinase: Creatine kinase
    diabetes: Diabetes
    ejection_fraction: Ejection fraction
    high_blood_pressure: Hypertension
    platelets: Platelets
    serum_creatinine: Serum creatinine
    serum_sodium: Serum sodium
    sex: Male
    smoking: Smoking
  units:
    age: years
    anaemia: yes/no
    creatinine_phosphokinase: U/L
    diabetes: yes/no
    ejection_fraction: '%'
    high_blood_pressure: yes/no
    platelets: /µL
    serum_creatinine: mg/dL
    serum_sodium: mmol/L
    sex: yes/no
    smoking: yes/no
  smote: false
  select: false
model:
  name: forest
  trees: 300
  min_leaf: 5
  features: null
  balanced: true
  max_rows: null
encoder: {}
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
  max_epochs: 12
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  gradient_clip_val: 1.0
  enable_progress_bar: true
explain:
- shap
- lime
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
