# ViT-T/16.
defaults: [none, _self_]

name: vit_tiny_patch16_224.augreg_in21k_ft_in1k
