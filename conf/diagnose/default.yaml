# Relevance and masks follow calibration.dim; the split and the batch size follow evaluate.
before: null  # a model to compare with; null: a calibration's baseline, or none
sweep: before  # which of two models the oracle sweeps are on; the paper's are on the uncalibrated one

# Seeded samples; null takes all.
images: null  # of the evaluated split
layer_images: 1000  # of those, for the sweep over layers, which costs most
train_images: 200  # of each class, among which relevance chooses

layers: null  # any list, counted from 1; null: all. The last and calibration.dim.layer are always added
shares: [1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1]  # of dimensions kept, at the last layer

examples: 4  # images that get heat maps
hide_weak: 0  # the share of each heat map's patches, the weakest, that is left bare
classes: 10  # in the figures by class, and for the consistency of relevance
class_images: 10  # of each of those classes, for the relevance of single images
