"""Models that are trained by gradient descent, one per module or package."""
