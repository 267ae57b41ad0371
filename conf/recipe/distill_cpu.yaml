# retrain_cpu with a teacher, so that the two compare like with like.
defaults:
  - retrain_cpu
  - _self_

name: distill_cpu
distillation:
  blocks: [0, 1, -1]  # of the student; negative numbers count from the end
  stages: [-4, -3, -2]  # of the teacher; the last stage of an ImageNet CNN is one pixel at this size
  weight: 2.5
  logit_weight: 0  # the share of the teacher's logits in the loss; the labels have the rest
  temperature: 2
  teacher_size: 32  # the side of the images that the teacher sees
