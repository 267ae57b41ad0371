# Both stages: each alone, and in sequence. The recipe says how long and how fast a stage trains.
stages: all
extras: []  # further arms: any of random_masks, no_mask, fold_back
head_lr: null  # the head's rate in every stage and control; null: recipe.lr
crop_pct: null  # the share of an image's side that evaluation keeps; null: the model's own
reuse: null  # a folder where runs leave finished arms for each other

baseline:
  epochs: 0  # of fine-tuning on the data set; 0: the model as it is given
  lr: 1e-5
  head_lr: 1e-3

token:
  first_layer: 3  # layers are counted from 1
  count: 3
  layers: null  # any list, in place of the two above
  modes: both  # both, attention or values
  channels: 64
  lr: 5e-4  # of the new parameters
  detach: true  # false: the gradient also passes through the first pass

dim:
  layer: -1  # the output of this block; negative numbers count from the end
  method: lrp  # or gradient, for plain gradient × input
  images: 100  # for each class
  confidence: 0.9
  rule: top  # top: the most relevant share of dimensions; mean: those at or above the class's mean
  keep: 0.4
  weight: 1  # the paper's λ

fold_back:
  temperature: 2
  weight: 1  # of the error in the vector that the head reads
