# @package _global_
# Search AutoFormer-Tiny for the best architecture of 4 to 6 M parameters
defaults:
  - override /task: search
  - override /proxy: auto
  - override /supernet: autoformer_tiny

proxy:
  u: 8
search:
  evaluations: 2000
  min_params: 4M
  max_params: 6M
