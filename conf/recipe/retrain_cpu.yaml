# Minutes on a CPU, for small networks and images. So short a run underfits, so it is barely regularised.
defaults:
  - retrain_tiny
  - _self_

name: retrain_cpu
default_img_size: 32
keep: best
epochs: 15
warmup_epochs: 1
batch_size: 64
lr: 2e-3
lr_batch_size: null
drop_path: 0
min_crop: 0.7
auto_augment: null
erasing: 0
repeats: 1
mixup: 0
cutmix: 0
