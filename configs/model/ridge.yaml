# Ridge or logistic regression on named features
name: ridge
