# @package _global_
# Rank 1,001 AutoFormer-Tiny subnets without training, against their ImageNet accuracy
defaults:
  - override /task: proxy
  - override /proxy: auto
  - override /benchmark: ood_tiny
