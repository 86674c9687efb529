# The learning curve as CSV in the run directory (the default)
name: csv
