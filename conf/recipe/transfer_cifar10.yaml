# An ImageNet network fine-tuned on CIFAR-10.
defaults:
  - retrain_tiny
  - _self_

name: transfer_cifar10
img_size: 384
epochs: 385
warmup_epochs: 50
batch_size: 64
device_batch_size: 32
lr_batch_size: null
# The paper lists no augmentation for transfer, so that of retraining stays.
