# One calibration stage. The paper gives the optimiser, batch, schedule and epochs; the rest is vitlab's.
defaults:
  - retrain_tiny
  - _self_

name: calibrate_cifar100
keep: last  # as published
epochs: 100
warmup_epochs: 1
batch_size: 128
lr: 1e-5  # of the backbone
lr_batch_size: null
pretrained_lr_scale: 1
warmup_lr: 1e-7
min_lr: 0
drop_path: 0
min_crop: 0.7
auto_augment: null
erasing: 0
repeats: 1
mixup: 0
cutmix: 0
label_smoothing: 0
