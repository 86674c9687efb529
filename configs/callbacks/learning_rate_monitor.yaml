# Log the learning rate in every epoch
learning_rate_monitor:
  logging_interval: epoch
