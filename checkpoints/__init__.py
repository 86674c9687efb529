"""Pretrained models, a folder each."""
