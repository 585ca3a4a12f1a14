# A W&B sweep, chosen on validation data:  wandb sweep configs/sweep.yaml
program: train.py
method: bayes
metric:
  name: val/auroc
  goal: maximize
parameters:
  model.hidden_size:
    values: [32, 64, 128]
  encoder.variable_dropout:
    values: [0.1, 0.25, 0.4]
  optimizer.learning_rate:
    distribution: log_uniform_values
    min: 0.001
    max: 0.02
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - experiment=physionet2012
  - explain=none
  - wandb.mode=online
  - ${args}
