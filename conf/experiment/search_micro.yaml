# @package _global_
# Search the micro space, whose networks train on a CPU, for the best of 0.3 to 0.4 M parameters
defaults:
  - override /task: search
  - override /proxy: auto
  - override /supernet: micro

proxy:
  u: 8  # for proxy=entropy; the default ranker of this space is parameter count
search:
  evaluations: 500
  min_params: 0.3M
  max_params: 0.4M
