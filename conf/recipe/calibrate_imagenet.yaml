# One calibration stage on ImageNet.
defaults:
  - calibrate_cifar100
  - _self_

name: calibrate_imagenet
epochs: 30
min_crop: 0.08
