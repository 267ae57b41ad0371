# ViT-S/16.
defaults: [none, _self_]

name: vit_small_patch16_224.augreg_in21k_ft_in1k
