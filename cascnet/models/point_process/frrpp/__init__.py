"""The feature-regularised reinforced Poisson process."""

from cascnet.models.point_process.frrpp.model import FRRPP

__all__ = ["FRRPP"]
