# @package _global_
# Rank ViT-Bench-101's 100 AutoFormers against their distilled CIFAR-100 accuracy
defaults:
  - override /task: proxy
  - override /proxy: auto
  - override /benchmark: vitbench_autoformer
