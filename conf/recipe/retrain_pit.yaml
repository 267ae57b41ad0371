# PiT from scratch on ImageNet.
defaults:
  - retrain_tiny
  - _self_

name: retrain_pit
keep: last  # as published
batch_size: 256
