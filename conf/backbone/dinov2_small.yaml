# Self-supervised, so it has no head.
name: facebook/dinov2-small
pretrained: true
img_size: null
