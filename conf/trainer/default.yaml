accelerator: auto  # auto (a CUDA GPU where there is one), cpu or gpu
devices: 1  # a number of processes, a list of GPU indices, or auto for all GPUs
