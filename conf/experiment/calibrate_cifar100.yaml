# @package _global_
# Fine-tune a ViT on CIFAR-100 and calibrate it, with the paper's settings
defaults:
  - override /task: calibrate
  - override /backbone: deit_tiny
  - override /dataset: cifar100
  - override /recipe: calibrate_cifar100

calibration:
  crop_pct: 1
  baseline:
    epochs: 200
