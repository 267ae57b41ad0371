early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val_top1
  mode: max
  patience: 10  # epochs without a better validation accuracy
  min_delta: 0  # in points of accuracy
