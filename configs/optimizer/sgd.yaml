# SGD with momentum (optimizer.momentum, optimizer.nesterov)
name: sgd
