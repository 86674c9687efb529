# Reduce the rate when validation stops improving (scheduler.factor, scheduler.patience)
name: plateau
