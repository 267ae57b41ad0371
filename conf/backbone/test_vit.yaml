# timm's miniature ViT, untrained: 6 blocks of width 64.
defaults: [none, _self_]

name: test_vit
pretrained: false
img_size: 64
