"""The version of cascnet."""

__version__ = "0.1.0"
