"""The networks of AutoFormer's spaces, and ViT-Bench's variant of them."""

from vitlab.models.autoformer.networks import AutoFormerNetworks

family = AutoFormerNetworks()
