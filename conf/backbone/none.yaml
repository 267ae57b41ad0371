name: null  # a timm name, the hub name of a ViT, DeiT, BEiT or DINOv2, or a model's folder
pretrained: true  # false: seeded initial weights
img_size: null  # null: the model's own; it also resizes a checkpoint
mean: null  # one number or [r,g,b], for pixels from 0 to 1; null: the model's own
std: null  # likewise
crop_pct: null  # the share of an image's side that evaluation keeps; null: the model's own
weights: auto  # of a checkpoint: ema, raw or a network's name; auto: ema where the file has them
num_heads: null  # of a state dict's attention, where its shapes are those of no published ViT
head: null  # the modules of a state dict's head, such as [neck,classifier], or [] for none; null: by their shapes
head_activation: null  # in a state dict's head of several layers, such as relu; null: from training images
