"""Datasets, samplers, collators and batch types for the neural models."""
