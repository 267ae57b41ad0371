accelerator: auto  # auto (a CUDA GPU where there is one), cpu or gpu
devices: 1  # a number of processes, a list of GPU indices, or auto for all GPUs
# These three apply to training.
precision: auto  # auto (mixed on a GPU), 32-true, bf16-mixed or 16-mixed
compile: false
workers: null  # data-loading processes; null suits the device
