# The FLOPs.
name: flops
