# DeiT-S.
name: deit_small_patch16_224.fb_in1k
pretrained: true
img_size: null
