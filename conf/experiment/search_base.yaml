# @package _global_
# Search AutoFormer-Base for the best architecture of 51 to 54 M parameters
defaults:
  - override /task: search
  - override /proxy: auto
  - override /supernet: autoformer_base

proxy:
  u: 8
search:
  evaluations: 600
  min_params: 51M
  max_params: 54M
