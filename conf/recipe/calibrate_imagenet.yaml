# One calibration stage on ImageNet.
defaults:
  - calibrate_cifar100
  - _self_

name: calibrate_imagenet
keep: last  # as published
epochs: 30
min_crop: 0.08
