# vitlab's own table: subnets of the micro space with their top-1 on a subset of CIFAR-100.
name: micro
limit: null  # a seeded sample of this many rows
min_params: null
max_params: null
