"""Utilities that are not specific to cascades: configuration, caching, logging and files."""
