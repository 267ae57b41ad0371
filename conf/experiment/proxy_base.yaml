# @package _global_
# Rank the AutoFormer-Base subnets in the paper's range of 45 to 47 M parameters
defaults:
  - override /task: proxy
  - override /proxy: auto
  - override /benchmark: ood_base

supernet:
  fallback: autoformer_base
benchmark:
  min_params: 45M
  max_params: 47M
