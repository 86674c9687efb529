# Weights & Biases as well; offline unless you are logged in
name: wandb
