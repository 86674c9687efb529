# Simulated cascades (the default)
simulate: {}
