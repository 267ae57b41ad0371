# SynFlow.
name: synflow
cache: true  # false: neither read nor write the shared cache
