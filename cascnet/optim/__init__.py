"""Optimizers, learning-rate schedules and numerical solvers."""
