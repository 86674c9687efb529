"""Generative models that are fitted to each cascade separately.

Each public module or package defines one model. Modules with a leading underscore hold shared code.
"""
