# Defaults with a pretrained backbone, whose passes over an image are nearly all of the cost.
data.batch_size: 16
encoder.jitter: 0.0
trainer.max_epochs: 12
explain: [gradcam]
explainer.cases: 16
