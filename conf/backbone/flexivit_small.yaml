# FlexiViT-S at 240 px.
defaults: [none, _self_]

name: flexivit_small.1200ep_in1k
