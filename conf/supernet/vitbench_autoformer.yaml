# The network that ViT-Bench-101 trained for the genes of AutoFormer-Tiny.
name: vitbench_autoformer
family: vitbench
embed_dim: [192, 216, 240]
depth: [12, 13, 14]
num_heads: [3, 4]
mlp_ratio: [3.5, 4]
largest: {embed_dim: 256, depth: 14, num_heads: 4, mlp_ratio: 4}  # the supernet
img_size: 224
patch_size: 16
num_classes: 1000
checkpoint: null  # supernet weights to use in place of seeded ones
qkv_order: auto
