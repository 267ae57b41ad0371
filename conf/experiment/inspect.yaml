# @package _global_
# Say what an architecture (arch=FILE) or a checkpoint (checkpoint=FILE) is, and what it costs
defaults:
  - override /task: inspect
  - override /logger: none
