defaults: [default, _self_]

callbacks:
  early_stopping:
    _target_: pytorch_lightning.callbacks.EarlyStopping
    monitor: val_loss
    patience: 3
    min_delta: 0.0
    mode: min
