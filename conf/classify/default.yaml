top: 3  # classes in each row: the label and its runners-up
pictures: 200  # the least certain images that the page shows
features: false  # true: also write features.npy, the vectors that the head reads
explain: 0  # relevance maps for this many of the least certain images
batch_size: 64
