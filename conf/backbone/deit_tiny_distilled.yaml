# DeiT-T with a distillation token and two heads.
name: deit_tiny_distilled_patch16_224.fb_in1k
pretrained: true
img_size: null
