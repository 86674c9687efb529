"""What a model receives from its data module."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from cascnet.batching.dataset import CascadeDataset
from cascnet.data.cascades import Cascades
from cascnet.inference.provenance import Provenance
from cascnet.tasks.observed import Examples
from cascnet.tasks.splits import DataSplits
from cascnet.tasks.task import Selection, Task
from cascnet.utils.cache import compute_digest
from cascnet.utils.errors import CascnetError


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Cascades that have been cut, filtered and split for a task.

    Attributes:
        selection: The cascades that passed the filters, unless the caller made the splits.
    """

    cascades: Cascades
    task: Task
    splits: DataSplits
    selection: Selection | None = None

    @cached_property
    def provenance(self) -> Provenance:
        """The provenance of a model that learns from this data alone."""
        return Provenance.from_splits(self.cascades, self.splits)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the events, the side tables, the task and the splits."""
        return compute_digest(
            self.task.as_dict(),
            self.provenance.fingerprint,
            self.provenance.learned,
            self.provenance.held_out,
            self.splits.sizes,
            self.splits.train.growth,
            self.cascades.compute_side_input_digest(),
        )

    def extend_provenance(self, earlier_provenance: Provenance, earlier_task: Task) -> Provenance:
        """Return the provenance of a model that was fitted before, and is fine-tuned on this data.

        Raises:
            CascnetError: If the model has already learned from any cascade of the test split.
        """
        is_learned = earlier_provenance.find_learned(earlier_task.cut(self.cascades))
        leaked_count = np.isin(self.cascades.ids[is_learned], self.splits.test.observed.ids).sum()
        if leaked_count:
            raise CascnetError(
                f"The model to fine-tune has learned from {leaked_count:,} of the test cascades. "
                "Choose a split that keeps them out of the test split."
            )
        learned_cascades = self.task.cut(self.cascades).take(is_learned)
        return self.provenance.add_learned(learned_cascades).merge_learned(earlier_provenance)


class Datasets(NamedTuple):
    """The features of one neural model for the training and validation splits."""

    train: CascadeDataset
    val: CascadeDataset


@runtime_checkable
class DataSource(Protocol):
    """The part of `CascadeDataModule` that a model uses."""

    def get_training_data(self, model: Any) -> TrainingData: ...

    def get_datasets(self, model: Any) -> Datasets: ...

    def get_evaluation_examples(self, model: Any, split_name: str) -> Examples: ...

    def check_side_inputs(self, model: Any) -> None: ...
