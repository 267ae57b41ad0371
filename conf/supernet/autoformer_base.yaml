name: autoformer_base
family: autoformer
embed_dim: [528, 576, 624]
depth: [14, 15, 16]
num_heads: [8, 9, 10]
mlp_ratio: [3, 3.5, 4]
largest: {embed_dim: 640, depth: 16, num_heads: 10, mlp_ratio: 4}  # the supernet
img_size: 224
patch_size: 16
num_classes: 1000
checkpoint: null  # supernet weights to use in place of seeded ones
qkv_order: auto
