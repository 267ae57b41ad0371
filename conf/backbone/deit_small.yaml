# DeiT-S.
defaults: [none, _self_]

name: deit_small_patch16_224.fb_in1k
