# Nesi's classes of reshares, from the root alone: 0, 1-100, 101-1,000, 1,001-10,000, more
observe: 0
min_observed: 1
target: classes
class_edges: [0, 100, 1000, 10000]
