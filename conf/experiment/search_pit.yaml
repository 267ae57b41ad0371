# @package _global_
# Search PiT for the best architecture of 1 to 5 M parameters
defaults:
  - override /task: search
  - override /proxy: auto
  - override /supernet: pit

proxy:
  u: 8
search:
  evaluations: 500
  min_params: 1M
  max_params: 5M
