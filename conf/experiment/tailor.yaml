# @package _global_
# The best pretrained ViT for your images (dataset.root=FOLDER) and budget (search.max_latency_ms=10), in minutes
defaults:
  - override /task: tailor
  - override /supernet: pretrained
  - override /proxy: probe
  - override /dataset: folder
  - override /recipe: tailor

search:
  evaluations: 64
  population: 32
  parents: 6
  mutations: 12
  crossovers: 4
