# PiT from scratch on ImageNet.
defaults:
  - retrain_tiny
  - _self_

name: retrain_pit
batch_size: 256
