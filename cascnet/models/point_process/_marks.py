"""Event marks derived from follower counts."""

from dataclasses import dataclass
from typing import Any, Self, override

import numpy as np
from torch import Tensor

from cascnet.data.arrays import Array
from cascnet.data.cascades import Cascades
from cascnet.models.point_process._padded_events import PaddedEvents
from cascnet.models.point_process.base import GenerativeModel
from cascnet.tasks.observed import Examples, Observed
from cascnet.utils.errors import CascnetError


@dataclass(frozen=True)
class FollowerMarks:
    """The mark function `max(followers, 1)^power / scale`.

    An event with an unknown follower count has the mark 1. If `power` is 0, every event has.
    """

    power: float
    scale: float

    @classmethod
    def from_training_data(cls, observed: Observed, power: float) -> Self:
        """Create the mark function under which the reshares of `observed` have a mean mark of 1."""
        return cls(power, scale=float(np.mean(_get_reshare_followers(observed) ** power)))

    def compute_marks(self, observed: Observed) -> Array:
        """Return the mark of each event, `[event_count]`."""
        if self.power == 0:
            return np.ones(len(observed.delay))
        marks = np.maximum(observed.followers, 1, dtype=float)
        if self.power != 1:
            marks = marks**self.power
        marks = marks / self.scale
        marks[np.isnan(marks)] = 1
        return marks

    def compute_padded_marks(self, events: PaddedEvents) -> Tensor:
        """Return the marks padded with 0. They are cached in `events`, so do not modify them."""
        if self.power == 0:
            return events.event_mask
        if "marks" not in events.cache:
            events.cache["marks"] = events.pad_values(self.compute_marks(events.observed))
        return events.cache["marks"]


class MarkedModel(GenerativeModel):
    """A process whose events are weighted by `FollowerMarks`.

    Args:
        marks: Whether to use follower counts. Every mark is 1 if this is false, or if the training
            data has no follower counts.
        **options: The arguments of the next base class.

    Attributes:
        mark_power: The `power` of the mark function.
        mark_scale: The `scale` of the mark function.
    """

    mark_power: Tensor
    mark_scale: Tensor

    def __init__(self, *, marks: bool, **options: Any) -> None:
        super().__init__(**options)
        self.use_marks = marks
        self.set_buffers(mark_power=0, mark_scale=1)

    @property
    def mark_function(self) -> FollowerMarks:
        """The mark function that the buffers define."""
        return FollowerMarks(float(self.mark_power), float(self.mark_scale))

    def should_fit_marks(self, train: Examples) -> bool:
        """Return whether marks are enabled and any training reshare has a follower count."""
        return self.use_marks and len(_get_reshare_followers(train.observed)) > 0

    def fit_marks(self, train: Examples, power: float) -> None:
        """Set the power of the mark function, and fit its scale to the training reshares."""
        mark_function = FollowerMarks.from_training_data(train.observed, power)
        self.set_buffers(mark_power=mark_function.power, mark_scale=mark_function.scale)

    @override
    def check_data(self, cascades: Cascades) -> None:
        super().check_data(cascades)
        if self.mark_power and "followers" not in cascades.provides:
            raise CascnetError(
                f"This {self.name} model was trained with follower counts, so it needs the column "
                "'followers'. Add the column, or train with model.marks=false."
            )


def _get_reshare_followers(observed: Observed) -> Array:
    """Return the known follower counts of the reshares, raised to at least 1."""
    followers = observed.followers[observed.parent >= 0]
    return np.maximum(followers[~np.isnan(followers)], 1, dtype=float)
