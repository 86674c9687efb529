# CasFlow's shuffle of the file's order
method: casflow
file: null
