# @package _global_
# Draw token similarity, relevance and the oracle sweeps of checkpoint=CALIBRATION_FOLDER, or of one ViT
defaults:
  - override /task: diagnose
  - override /dataset: folder
