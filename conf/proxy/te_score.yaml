# The tangent-kernel term of TE-NAS, on Gaussian images.
name: te_score
num_inputs: 64  # images in the batch
cache: true  # false: neither read nor write the shared cache
