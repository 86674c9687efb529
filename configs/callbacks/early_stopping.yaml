# Lightning's EarlyStopping, which replaces the stopping rule of fit.patience
early_stopping:
  monitor: ${monitor.name}  # fit.monitor, or else the model's validation loss.
  mode: ${monitor.mode}
  patience: ${fit.patience}
