accelerator: auto  # auto (a CUDA GPU where there is one), cpu or gpu
devices: 1  # a number of processes, a list of GPU indices, or auto for all GPUs
workers: null  # processes that decode images, for each device; null suits the device
precision: auto  # of training: auto (mixed on a GPU), 32-true, bf16-mixed or 16-mixed
compile: false  # torch.compile for training
# Lightning's other arguments need no line here: trainer.gradient_clip_val=1
