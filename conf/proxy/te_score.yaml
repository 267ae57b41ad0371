# The tangent-kernel term of TE-NAS, on Gaussian images.
name: te_score
num_inputs: 64  # images in the batch
batch_size: null  # images whose gradients are in memory at once; null suits the device
cache: true  # false: neither read nor write the shared cache
