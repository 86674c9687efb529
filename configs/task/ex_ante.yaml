# Growth, from the root alone
observe: 0
min_observed: 1
