name: evolution
evaluations: 1000
fitness: proxy  # proxy, or accuracy with weights inherited from checkpoint=FILE
min_params: null
max_params: null
max_flops: null
max_latency_ms: null  # measured on trainer.accelerator
latency_batch_size: 1
latency_threads: null  # null: all cores, or one for tailoring
population: 50  # the size of the first generation
prefix_memory_mb: 512  # for activations that later generations start from
parents: 10
mutations: 25
crossovers: 25
shape_mutation: 0.4  # the chance of a fresh width, and of a fresh depth
block_mutation: 0.2  # the chance of fresh heads, and of a fresh ratio, in each block
