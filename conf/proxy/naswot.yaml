# NASWOT.
name: naswot
num_inputs: 64  # images in the batch
noise: 0.0  # deviation of Gaussian noise added to the normalised images
batch_size: null  # images in one pass; null suits the device
cache: true  # false: neither read nor write the shared cache
