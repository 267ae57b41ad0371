_target_: lightning.pytorch.loggers.TensorBoardLogger
name: tensorboard  # its folder within the run's
default_hp_metric: false
