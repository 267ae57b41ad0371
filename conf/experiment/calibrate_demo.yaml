# @package _global_
# Calibrate a miniature ViT on generated shapes, offline, in a minute or a few
defaults:
  - override /task: calibrate
  - override /backbone: test_vit
  - override /dataset: shapes
  - override /recipe: calibrate_cpu

recipe:
  lr: 2e-4
  batch_size: 32
  steps_per_epoch: 80
calibration:
  baseline:
    epochs: 4
    lr: 1e-3
