# Cosine annealing over trainer.max_epochs (scheduler.min_lr)
name: cosine
