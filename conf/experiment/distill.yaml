# @package _global_
# Train arch=FILE to match the features of a CNN teacher, checkpoint=FILE
defaults:
  - override /task: distill
  - override /dataset: cifar100
  - override /recipe: distill
