# A small network fine-tuned on a CPU, at a new size.
defaults:
  - retrain_cpu
  - _self_

name: transfer_cpu
img_size: 48
epochs: 5
lr: 1e-3
