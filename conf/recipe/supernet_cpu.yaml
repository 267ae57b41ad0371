# The micro supernet, in about a quarter of an hour on a CPU.
defaults:
  - retrain_cpu
  - _self_

name: supernet_cpu
epochs: 60
warmup_epochs: 3
