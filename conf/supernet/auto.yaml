# The space that the benchmark or the architectures belong to.
name: auto
fallback: autoformer_tiny  # where nothing selects one
checkpoint: null  # supernet weights to use in place of seeded ones
qkv_order: auto
