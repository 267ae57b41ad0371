# @package _global_
# Rank many architectures from a few measured ones, with intervals
defaults:
  - override /task: predict
  - override /benchmark: ood_tiny
