# A random forest on named features
name: random_forest
