"""The command-line interface. Each command is a thin layer over the Python API."""
