# @package _global_
# Calibrate a miniature ViT on generated shapes, offline, in about a minute
defaults:
  - override /task: calibrate
  - override /backbone: none
  - override /dataset: shapes
  - override /recipe: calibrate_cpu

backbone:
  name: test_vit  # timm's: 6 blocks of width 64
  pretrained: false
  img_size: 64
recipe:
  lr: 2e-4
  batch_size: 32
  steps_per_epoch: 80
calibration:
  baseline:
    epochs: 4
    lr: 1e-3
