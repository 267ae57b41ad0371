name: null  # a timm name, the hub name of a ViT or DINOv2, or a model's folder
pretrained: true  # false: seeded initial weights
img_size: null  # null: the model's own; it also resizes a checkpoint
