# @package _global_
# Write a trained or inherited network as safetensors and ONNX
defaults:
  - override /task: export
