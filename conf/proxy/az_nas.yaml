# AZ-NAS, on Gaussian images.
name: az_nas
num_inputs: 64  # images in the batch
batch_size: null  # images in one pass; null suits the device
cache: true  # false: neither read nor write the shared cache
