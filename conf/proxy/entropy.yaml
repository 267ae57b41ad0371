name: entropy
features: mhsa_out+m1+m2
axis: token  # token or embedding
u: 1
estimator: softmax  # softmax, abs or histogram
engine: forward  # forward, or closed_form: the limit that needs no network
num_inputs: 1  # the score is the mean over this many images
sample_index: 0  # the first of them in the seeded draw; random: each module reads one of them
noise: 0.0  # deviation of Gaussian noise added to the normalised images
batch_size: null  # images in a batch; null suits the device
precision: auto  # 32-true, bf16-mixed, or auto: the faster, where both are known to rank alike
cache: true  # false: neither read nor write the shared cache
