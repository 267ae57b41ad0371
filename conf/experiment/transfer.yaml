# @package _global_
# Fine-tune checkpoint=FILE at a new size with a new head, by default on CIFAR-100
defaults:
  - override /task: transfer
  - override /dataset: cifar100
  - override /recipe: transfer_cifar100
