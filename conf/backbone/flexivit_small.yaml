# FlexiViT-S at 240 px.
name: flexivit_small.1200ep_in1k
pretrained: true
img_size: null
