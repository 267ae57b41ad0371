# ImageNet-C: corrupted test images, already cropped.
name: imagenet_c
root: null  # holds <corruption>/<severity>/<WordNet id>/; null: imagenet_c/ under VITLAB_DATA, then the cache
corruption: gaussian_noise
severity: 1  # 1 to 5
skip_unreadable: false  # true: skip and count truncated or empty files instead of stopping
classes: null  # the order of a model's logits, where it does not name them: a list, or a file of names
