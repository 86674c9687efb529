# Deterministic algorithms on CUDA too, at some cost in speed
deterministic: true
