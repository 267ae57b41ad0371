# OoD-ViT-NAS: 1,001 subnets of AutoFormer-Tiny with their ImageNet top-1.
name: ood_tiny
path: null  # null: VITLAB_DATA, else the cache, else a download
target: null  # clean (the default) or gaussian_noise
limit: null  # a seeded sample of this many rows
min_params: null
max_params: null
fallback: {limit: 1000, min_params: 5M, max_params: 7M}  # ranked where the table cannot be had; null: fail
