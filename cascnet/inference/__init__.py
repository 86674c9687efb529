"""Prediction, evaluation and adaptation with a fitted model."""
