# ViT-B/16 with an ImageNet head.
name: google/vit-base-patch16-224
pretrained: true
img_size: null
