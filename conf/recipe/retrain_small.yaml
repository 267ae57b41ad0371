# AutoFormer-Small from scratch on ImageNet.
defaults:
  - retrain_tiny
  - _self_

name: retrain_small
keep: last  # as published
batch_size: 512
