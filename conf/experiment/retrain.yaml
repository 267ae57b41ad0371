# @package _global_
# Train arch=FILE or backbone.name=NAME, by default with AutoFormer's ImageNet recipe
defaults:
  - override /task: retrain
  - override /dataset: imagenet
  - override /recipe: retrain_tiny
