# @package _global_
# Find a good architecture in 30 measurements: from a table, or by hand with search.sheet=FILE
defaults:
  - override /task: search
  - override /proxy: auto
  - override /search: guided
  - override /benchmark: ood_tiny
