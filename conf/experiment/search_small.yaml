# @package _global_
# Search AutoFormer-Small for the best architecture of 20 to 23 M parameters
defaults:
  - override /task: search
  - override /proxy: auto
  - override /supernet: autoformer_small

proxy:
  u: 8
search:
  evaluations: 1400
  min_params: 20M
  max_params: 23M
