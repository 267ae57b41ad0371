# The token stage alone.
defaults:
  - all
  - _self_

stages: token
