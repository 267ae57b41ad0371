# @package _global_
# Rank the AutoFormer-Small subnets in the paper's range of 15 to 19 M parameters
defaults:
  - override /task: proxy
  - override /proxy: auto
  - override /benchmark: ood_small

supernet:
  fallback: autoformer_small
benchmark:
  min_params: 15M
  max_params: 19M
