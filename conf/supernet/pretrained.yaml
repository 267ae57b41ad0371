# Sub-networks of pretrained ViTs.
name: pretrained
family: pretrained
backbones: null  # timm or hub names, folders or checkpoints; null: ViT-T, ViT-S, DeiT-T, DINOv2-S and, for large budgets, ViT-B
min_size: 32  # sizes are multiples of the patch size
max_size: null  # null: the backbone's own
min_depth: 0.25  # the least share of a backbone's blocks
pooling: [both]  # what the head reads: cls, mean or both
merge: [0, 0.04, 0.08, 0.12, 0.16]  # shares of the patches that each block merges
merge_from: [0.33, 0.5]  # shares of a backbone's blocks that come before any merging
heads: [1]  # shares of the heads that are kept
mlp: [1]  # shares of the MLP channels that are kept
skips: 0  # the most inner blocks that are left out
