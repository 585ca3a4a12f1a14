# Any other argument of Lightning's Trainer can be set too, as trainer.NAME=VALUE.
max_epochs: 12
accelerator: auto
devices: 1
num_nodes: 1
precision: 32-true
gradient_clip_val: 1.0
enable_progress_bar: true
