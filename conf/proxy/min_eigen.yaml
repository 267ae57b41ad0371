name: min_eigen
features: mhsa_out+m1+m2
axis: token  # token or embedding
u: 1
engine: forward  # forward, or closed_form: the limit that needs no network
num_inputs: 1  # the score is the mean over this many images
sample_index: 0  # the first of them in the seeded draw; random: each module reads one of them
noise: 0.0  # deviation of Gaussian noise added to the normalised images
batch_size: null  # images in a batch; null suits the device
precision: auto  # 32-true or bf16-mixed; auto is the first, since rounding changes this ranking
cache: true  # false: neither read nor write the shared cache
