# The number of parameters.
name: params
