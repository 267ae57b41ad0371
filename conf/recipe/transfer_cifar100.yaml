# An ImageNet network fine-tuned on CIFAR-100.
defaults:
  - transfer_cifar10
  - _self_

name: transfer_cifar100
keep: last  # as published
epochs: 500
batch_size: 32
