"""CascNet, with its input features, quantile ensemble and data augmentation."""

from cascnet.models.neural.cascnet.augmentation import draw_cuts
from cascnet.models.neural.cascnet.model import CascNet

__all__ = ["CascNet", "draw_cuts"]
