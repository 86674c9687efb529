# Gradient-boosted trees on named features
name: gbm
