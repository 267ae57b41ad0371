# OoD-ViT-NAS: 1,001 subnets of AutoFormer-Base with their ImageNet top-1.
name: ood_base
path: null  # null: VITLAB_DATA, else the cache, else a download
target: null  # clean
limit: null  # a seeded sample of this many rows
min_params: null
max_params: null
