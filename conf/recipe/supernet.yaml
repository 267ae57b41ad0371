# An AutoFormer supernet on ImageNet, one random subnet a step.
defaults:
  - retrain_tiny
  - _self_

name: supernet
keep: last  # as published
device_batch_size: 64  # Base must fit too
