# DeiT-S with a distillation token and two heads.
defaults: [none, _self_]

name: deit_small_distilled_patch16_224.fb_in1k
