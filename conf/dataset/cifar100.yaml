# CIFAR-100, in its official Python format.
name: cifar100
root: null  # holds cifar-100-python/; null: VITLAB_DATA, then the cache, then a download
val_fraction: 0.1  # share of each training class held out for validation; 0 holds out none
classes: null  # the order of a model's logits, where it does not name them: a list, or a file of names
