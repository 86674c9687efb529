# By publication time, without labels that overlap the test period (the default)
method: time
file: null
purge: true
