_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
monitor: val_top1
factor: 0.1
patience: 3  # epochs without a better value
