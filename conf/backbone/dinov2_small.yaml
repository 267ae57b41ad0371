# Self-supervised, so it has no head.
defaults: [none, _self_]

name: facebook/dinov2-small
