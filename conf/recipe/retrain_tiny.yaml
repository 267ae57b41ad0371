# AutoFormer-Tiny from scratch on ImageNet. The other recipes state how they differ from this one.
name: retrain_tiny
img_size: null  # null: the next key, else the network's own, which is 224 in every published space
default_img_size: null  # for a square backbone or checkpoint; an architecture keeps the size that it states
keep: last  # the last epoch's weights, as published; best: those with the highest validation top-1
epochs: 500
warmup_epochs: 20
steps_per_epoch: null  # cuts each epoch short, for a trial; null: all the images
batch_size: 1024  # of one optimiser step, over all processes
device_batch_size: 128  # the most that one process takes at once; gradients accumulate up to batch_size

tune: all  # what learns beside the head: all, lora (low-rank updates) or norm (the normalisation layers)
lora_rank: 8

lr: 5e-4
lr_batch_size: 512  # the peak rate is lr × batch_size / this; null: lr itself
pretrained_lr_scale: 0.05  # the share of the rate for weights that start trained; a new head has all of it
warmup_lr: 1e-6
min_lr: 1e-5
weight_decay: 0.05
drop_path: 0.1

min_crop: 0.08  # the least share of an image's area that a random crop keeps
flip: 0.5
shift: 0  # the most that a picture is moved, as a share of its shorter side; the border is mirrored
auto_augment: rand-m9-mstd0.5-inc1  # a timm policy, or null
erasing: 0.25
repeats: 3  # repeated augmentation: views of each image that an epoch draws
mixup: 0.8
cutmix: 1.0
label_smoothing: 0.1
