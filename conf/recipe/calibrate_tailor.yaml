# One calibration stage, with the batches, augmentation and smoothing of tailoring.
defaults:
  - calibrate_cpu
  - _self_

name: calibrate_tailor
epochs: 2
warmup_epochs: 0.2
batch_size: 32
lr: 5e-5  # of the head; calibration.layer_decay lowers it block by block
warmup_lr: 0
shift: 0.167
label_smoothing: 0.1
