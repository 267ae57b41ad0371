# Uniform draws within the budget, `population` at a time.
defaults:
  - evolution
  - _self_

name: random
