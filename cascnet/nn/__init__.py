"""Neural network layers and kernels that several models share."""
