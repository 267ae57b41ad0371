# The front of score against a cost.
defaults:
  - evolution
  - _self_

name: pareto
cost: params  # params, flops or latency_ms
