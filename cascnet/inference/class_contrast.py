"""The class whose probability or log-odds an explanation divides."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cascnet.data.arrays import Array
from cascnet.tasks.observed import Observed
from cascnet.tasks.targets import PredictionInputs


def predict_probabilities(model: Any, observed: Observed) -> Array:
    """Return the class probabilities that `predict` reports, `[cascade_count, class_count]`."""
    target = model.task.prediction_target
    table = target.build_table(model, PredictionInputs.from_observed(observed))
    return table.select(f"chance_{name}" for name in target.names).to_numpy()


@dataclass(frozen=True, eq=False)
class ClassContrast:
    """The explained class of each cascade, and the reference class of its log-odds.

    Of two classes, the second is explained. Of more, the likeliest is explained, and the second
    likeliest is the reference.

    Attributes:
        names: The name of each class.
        labels: The index of the explained class, `[cascade_count]`.
        reference_labels: The index of the reference class, `[cascade_count]`.
    """

    names: tuple[str, ...]
    labels: Array
    reference_labels: Array

    @classmethod
    def from_probabilities(cls, names: tuple[str, ...], probabilities: Array) -> Self:
        """Select the classes from `probabilities`, `[cascade_count, class_count]`."""
        if len(names) == 2:
            return cls(names, np.ones(len(probabilities), int), np.zeros(len(probabilities), int))
        order = np.argsort(-probabilities, axis=1, kind="stable")
        return cls(names, order[:, 0], order[:, 1])

    def select_class(self, values: Array) -> Array:
        """Index the last axis of `values`, `[cascade_count, ..., class_count]`, by `labels`."""
        return values[np.arange(len(values)), ..., self.labels]

    def compute_difference(self, values: Array) -> Array:
        """Return `select_class(values)` minus the values of the reference class."""
        reference_values = values[np.arange(len(values)), ..., self.reference_labels]
        return self.select_class(values) - reference_values

    def format_probability_scales(self) -> Array:
        """Return the name of each cascade's probability scale, `[cascade_count]`."""
        return np.array([f"probability of {name}" for name in self.names], object)[self.labels]

    def format_log_odds_scales(self) -> Array:
        """Return the name of each cascade's log-odds scale, `[cascade_count]`."""
        scales = [
            [f"log-odds of {name} against {reference}" for reference in self.names]
            for name in self.names
        ]
        return np.array(scales, object)[self.labels, self.reference_labels]
