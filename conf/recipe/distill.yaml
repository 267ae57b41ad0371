# ViT-Bench's distillation: the vanilla recipe, and a CNN teacher's features as targets.
defaults:
  - vitbench
  - _self_

name: distill
keep: last  # as published
distillation:
  blocks: [0, 6, 11]  # of the student; negative numbers count from the end
  stages: [-3, -2, -1]  # of the teacher, one for each block
  weight: 2.5
  logit_weight: 0  # the share of the teacher's logits in the loss; the labels have the rest
  temperature: 2
  teacher_size: 32  # the side of the images that the teacher sees
