# Adam, with weight decay as an L2 penalty (optimizer.betas, optimizer.eps)
name: adam
