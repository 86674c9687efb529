"""FOREST (Yang et al., IJCAI 2019)."""

from cascnet.models.adoption.forest.model import FOREST

__all__ = ["FOREST"]
