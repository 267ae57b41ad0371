# ViT-Bench's vanilla training: plain cross-entropy, no mixing.
defaults:
  - retrain_tiny
  - _self_

name: vitbench
keep: last  # as published
epochs: 300
batch_size: 128
lr_batch_size: null
warmup_lr: 5e-7
min_lr: 5e-6
repeats: 1
mixup: 0
cutmix: 0
label_smoothing: 0
