# Small enough to train its supernet on a CPU, on 32×32 images.
name: micro
family: autoformer
embed_dim: [48, 72, 96]
depth: [3, 4, 5, 6]
num_heads: [1, 2]
mlp_ratio: [2, 3, 4]
largest: {embed_dim: 96, depth: 6, num_heads: 2, mlp_ratio: 4}  # the supernet
img_size: 32
patch_size: 8
num_classes: 100
checkpoint: null  # supernet weights to use in place of seeded ones
qkv_order: auto
