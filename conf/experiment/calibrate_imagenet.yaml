# @package _global_
# Calibrate a pretrained ViT on ImageNet, with the paper's settings
defaults:
  - override /task: calibrate
  - override /backbone: deit_tiny
  - override /dataset: imagenet
  - override /recipe: calibrate_imagenet
