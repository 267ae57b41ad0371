# ViT-T/16.
name: vit_tiny_patch16_224.augreg_in21k_ft_in1k
pretrained: true
img_size: null
