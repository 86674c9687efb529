"""Compiled recurrences, each of which runs all steps of a cascade in one call."""
