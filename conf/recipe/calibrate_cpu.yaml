# One calibration stage, short enough for a CPU. Square images are only flipped.
defaults:
  - calibrate_cifar100
  - _self_

name: calibrate_cpu
keep: best
epochs: 1
warmup_epochs: 0.1
batch_size: 64
device_batch_size: 64
min_crop: 1
