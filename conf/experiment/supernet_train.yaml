# @package _global_
# Train the supernet of a space, one random subnet a step
defaults:
  - override /task: supernet_train
  - override /supernet: autoformer_tiny
  - override /dataset: imagenet
  - override /recipe: supernet
