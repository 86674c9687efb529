"""Readers for the supported file formats, and their shared parsing utilities."""
