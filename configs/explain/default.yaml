# The settings of each method, as explainer.METHOD.NAME.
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
