# FlexiViT-B at 240 px.
defaults: [none, _self_]

name: flexivit_base.1200ep_in1k
