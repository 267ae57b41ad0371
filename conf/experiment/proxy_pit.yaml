# @package _global_
# Rank ViT-Bench-101's 100 PiTs, by the proxy that the paper chose for them
defaults:
  - override /task: proxy
  - override /proxy: auto
  - override /benchmark: vitbench_pit

supernet:
  fallback: pit
proxy:
  features: qkv+mhsa_out+m1+m2
  axis: embedding
  u: 8
