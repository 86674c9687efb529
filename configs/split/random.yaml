# At random, by split.seed
method: random
file: null
