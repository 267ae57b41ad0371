# @package proxy
# Every key of a proxy, so that a command can set those that its YAML leaves out. null means the default.
features: null
axis: null
u: null
estimator: null
engine: null
num_inputs: null
sample_index: null
noise: null
batch_size: null
precision: null
cache: null
variant: null
function: null
inputs: null
images: null
combine: null
