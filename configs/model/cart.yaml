# One tree on named features, pruned by the 1-SE rule
name: cart
