# A small network fine-tuned on a CPU, at a new size.
defaults:
  - retrain_cpu
  - _self_

name: transfer_cpu
default_img_size: 48
epochs: 5
warmup_epochs: 0.5
batch_size: 16
lr: 2e-3  # of the new head; the trained weights learn at pretrained_lr_scale times that
