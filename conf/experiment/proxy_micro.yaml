# @package _global_
# Rank the subnets of the bundled CIFAR-100 table, with no download
defaults:
  - override /task: proxy
  - override /proxy: auto
  - override /benchmark: micro

supernet:
  fallback: micro
