# Both stages: each alone, and in sequence. The recipe says how long and how fast a stage trains.
stages: all
ship: best  # model.ckpt: the best on validation images, or an arm's name; null: the arm that stages names
extras: [fold_back]  # further arms: also random_masks, no_mask, mixup, self_distillation, averaging
head_lr: null  # the head's rate in every stage and control; null: recipe.lr
layer_decay: 1  # each block's rate as a share of the next one's
scale_lr: false  # true: lower all rates for a backbone whose weights are small, as tailoring does
crop_pct: null  # the share of an image's side that evaluation keeps; null: the model's own
reuse: null  # a folder where runs leave finished arms for each other

baseline:
  epochs: 0  # of fine-tuning on the data set; 0: the model as it is given
  warmup_epochs: null  # null: the recipe's
  lr: 1e-5
  head_lr: 1e-3  # null: the rate above
  ridge_head: false  # true: a new head starts as a ridge regression on the backbone's features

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

random_masks:
  weight: null  # this control's own λ; null: dim.weight

no_mask:
  weight: null

fold_back:
  temperature: 2
  weight: 1  # of the error in the vector that the head reads

mixup:
  alpha: 0.2
  label_smoothing: 0.1

self_distillation:
  temperature: 2
  weight: 1  # of the baseline's softened logits, beside the cross-entropy

averaging:
  lr_scale: 1  # multiplies this arm's rates
