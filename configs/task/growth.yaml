# The number of events between the window's end and the horizon (the default)
target: growth
