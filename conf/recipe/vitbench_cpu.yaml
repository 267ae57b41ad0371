# ViT-Bench's vanilla training, sized for a CPU.
defaults:
  - retrain_cpu
  - _self_

name: vitbench_cpu
label_smoothing: 0
