"""Prediction tasks: observation windows, splits, targets and metrics."""
