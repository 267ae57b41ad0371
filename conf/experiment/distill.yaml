# @package _global_
# Train arch=FILE on the features or logits of a teacher, checkpoint=FILE
defaults:
  - override /task: distill
  - override /dataset: cifar100
  - override /recipe: distill
