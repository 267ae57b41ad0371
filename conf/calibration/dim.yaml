# The dimension stage alone.
defaults:
  - all
  - _self_

stages: dim
