# @package _global_
# Measure subnets with the weights of a trained supernet (checkpoint=FILE), as a table for proxies
defaults:
  - override /task: benchmark_build
  - override /dataset: shapes

benchmark:
  limit: 200
