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
