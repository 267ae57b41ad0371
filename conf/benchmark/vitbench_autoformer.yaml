# ViT-Bench-101: 100 AutoFormer-Tiny architectures, each trained on three small data sets.
name: vitbench_autoformer
path: null  # null: VITLAB_DATA, else the cache, else a download
target: null  # c100_kd_acc (the default); c100, flower or chaoyang, trained alone (base) or distilled (kd)
limit: null  # a seeded sample of this many rows
min_params: null
max_params: null
