# @package _global_
# Calibrate DINOv2-small at 56 px on dataset.root=FOLDER, in minutes on a CPU
defaults:
  - override /task: calibrate
  - override /backbone: dinov2_small
  - override /dataset: folder
  - override /recipe: calibrate_cpu

backbone:
  img_size: 56
recipe:
  epochs: 2
  batch_size: 32
calibration:
  extras: [random_masks, no_mask, fold_back]
  crop_pct: 1
  baseline:
    epochs: 4
