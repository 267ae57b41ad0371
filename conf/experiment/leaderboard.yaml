# @package _global_
# Compare proxies on eleven published ranking tasks and the bundled table
defaults:
  - override /task: leaderboard
