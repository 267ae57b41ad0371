# DeiT-T.
defaults: [none, _self_]

name: deit_tiny_patch16_224.fb_in1k
