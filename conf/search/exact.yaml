# The provable optimum of the closed form. Only the budget keys apply.
defaults:
  - evolution
  - _self_

name: exact
