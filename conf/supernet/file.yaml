# Your own space. `supernet=my_space.yaml` is short for `supernet=file supernet.path=my_space.yaml`.
name: file
path: ???
checkpoint: null  # supernet weights to use in place of seeded ones
qkv_order: auto
