# Random folds, of which split.fold is the test split
method: kfold
file: null
