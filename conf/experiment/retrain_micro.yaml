# @package _global_
# Train a small architecture at 32 px in minutes on a CPU, by default on generated shapes
defaults:
  - override /task: retrain
  - override /dataset: shapes
  - override /recipe: retrain_cpu

default_arch: autoformer:d72:h1-1-1-1:r3-3-3-3:i32:p8:c100
