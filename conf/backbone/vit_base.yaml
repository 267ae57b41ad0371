# ViT-B/16 with an ImageNet head.
defaults: [none, _self_]

name: google/vit-base-patch16-224
