# A ridge head on a pretrained sub-network's features. It needs labelled images.
name: probe
images: null  # training images, equally many of each class; null: ten a class, but from 500 to 2,000
