"""The Hawkes process."""

from cascnet.models.point_process.hawkes.model import Hawkes

__all__ = ["Hawkes"]
