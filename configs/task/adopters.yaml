# The set of users reached by the horizon
target: adopters
