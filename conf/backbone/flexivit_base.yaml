# FlexiViT-B at 240 px.
name: flexivit_base.1200ep_in1k
pretrained: true
img_size: null
