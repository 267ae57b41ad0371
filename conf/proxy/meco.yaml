# MeCo.
name: meco
num_inputs: 1  # the score is the mean over this many images
noise: 0.0  # deviation of Gaussian noise added to the normalised images
cache: true  # false: neither read nor write the shared cache
