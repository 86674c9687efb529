# Save Lightning checkpoints as checkpoints/best.ckpt and last.ckpt in the run directory
model_checkpoint:
  monitor: ${monitor.name}  # fit.monitor, or else the model's validation loss.
  mode: ${monitor.mode}
  filename: best
  save_last: true
  enable_version_counter: false  # A resumed run overwrites its files.
