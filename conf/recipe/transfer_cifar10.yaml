# An ImageNet network fine-tuned on CIFAR-10.
defaults:
  - retrain_tiny
  - _self_

name: transfer_cifar10
default_img_size: 384
keep: last  # as published
epochs: 385
warmup_epochs: 50
batch_size: 64
device_batch_size: 32
lr_batch_size: null
pretrained_lr_scale: 1  # as published: one rate, after a long warm-up
# The paper lists no augmentation for transfer, so that of retraining stays.
