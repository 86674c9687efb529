# TensorBoard event files as well, under logs/ in the run directory
name: tensorboard
