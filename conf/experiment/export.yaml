# @package _global_
# Write a trained or inherited network as safetensors and ONNX, or for timm or Transformers (export.format=timm)
defaults:
  - override /task: export
