# AutoFormer-Base from scratch on ImageNet.
defaults:
  - retrain_tiny
  - _self_

name: retrain_base
keep: last  # as published
batch_size: 256
device_batch_size: 64
