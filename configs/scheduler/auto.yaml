# The model's own schedule, which is constant for most (the default)
name: auto
