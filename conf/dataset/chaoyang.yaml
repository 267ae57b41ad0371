# Chaoyang colon slides, four classes. There is no download.
name: chaoyang
root: null  # holds train.json and test.json; null: chaoyang/ under VITLAB_DATA, then the cache
val_fraction: 0.1  # share of each training class held out for validation; 0 holds out none
skip_unreadable: false  # true: skip and count truncated or empty files instead of stopping
classes: null  # the order of a model's logits, where it does not name them: a list, or a file of names
