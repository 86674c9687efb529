"""CasCN, with its snapshots, Laplacians and graph-convolutional recurrence."""

from cascnet.models.neural.cascn.model import CasCN

__all__ = ["CasCN"]
