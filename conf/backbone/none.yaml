name: null  # a timm name, the hub name of a ViT or DINOv2, or a model's folder
pretrained: true  # false: seeded initial weights
img_size: null  # null: the model's own; it also resizes a checkpoint
mean: null  # one number or [r,g,b], for pixels from 0 to 1; null: the model's own
std: null  # likewise
crop_pct: null  # the share of an image's side that evaluation keeps; null: the model's own
weights: auto  # of a checkpoint: ema, raw or an entry's name; auto: ema where the file has them
