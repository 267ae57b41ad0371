# retrain_cpu with the softened logits of any teacher as a second target.
defaults:
  - retrain_cpu
  - _self_

name: distill_logits_cpu
distillation:
  logit_weight: 0.5  # the teacher's share of the loss; the labels have the rest
  temperature: 2
  teacher_size: null  # the side of the images that the teacher sees; null: its own
  blocks: []  # no features are matched
  stages: []
