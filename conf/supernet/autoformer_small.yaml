name: autoformer_small
family: autoformer
embed_dim: [320, 384, 448]
depth: [12, 13, 14]
num_heads: [5, 6, 7]
mlp_ratio: [3, 3.5, 4]
largest: {embed_dim: 448, depth: 14, num_heads: 7, mlp_ratio: 4}  # the supernet
img_size: 224
patch_size: 16
num_classes: 1000
checkpoint: null  # supernet weights to use in place of seeded ones
qkv_order: auto
