# @package _global_
# Calibrate DINOv2-small at 56 px on dataset.root=FOLDER, in minutes on a CPU
defaults:
  - override /task: calibrate
  - override /backbone: dinov2_small
  - override /dataset: folder
  - override /recipe: calibrate_tailor

backbone:
  img_size: 56
calibration:
  extras: [random_masks, no_mask, fold_back, mixup, self_distillation, averaging]
  crop_pct: 1
  layer_decay: 0.8
  scale_lr: true
  baseline:  # as +experiment=tailor fine-tunes
    epochs: 8
    warmup_epochs: 0.8
    lr: 5e-4
    head_lr: null
    ridge_head: true
