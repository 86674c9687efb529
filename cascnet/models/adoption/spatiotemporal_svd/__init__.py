"""Adoption prediction by spatiotemporal decomposition (Zheng and Wu, MASS 2014)."""

from cascnet.models.adoption.spatiotemporal_svd.model import SpatiotemporalSVD

__all__ = ["SpatiotemporalSVD"]
