# Oxford Flowers: the 2,040 train and validation ids are the training data, and 6,149 images the test.
name: flowers
root: null  # holds flowers-102/; null: VITLAB_DATA, then the cache, then a download
val_fraction: 0.1  # share of each training class held out for validation; 0 holds out none
skip_unreadable: false  # true: skip and count truncated or empty files instead of stopping
classes: null  # the order of a model's logits, where it does not name them: a list, or a file of names
