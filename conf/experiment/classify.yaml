# @package _global_
# Label new images (dataset.root=FOLDER, an archive or one file) with a model (checkpoint=FILE)
defaults:
  - override /task: classify
  - override /dataset: folder
