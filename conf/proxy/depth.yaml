# The number of blocks.
name: depth
