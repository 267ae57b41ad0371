# @package _global_
# Measure the accuracy of a checkpoint, a timm model or a Transformers ViT
defaults:
  - override /task: evaluate
  - override /dataset: folder
