"""The division of selected cascades into training, validation and test splits."""

import math
import random
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Literal, NamedTuple

import numpy as np

from cascnet.data.arrays import Array, find_sorted_keys
from cascnet.data.cascades import Cascades
from cascnet.data.ids import encode_ids
from cascnet.tasks.observed import Examples, Observed
from cascnet.tasks.task import Selection
from cascnet.utils.config import (
    Config,
    FilePath,
    NonNegativeInt,
    PositiveFloat,
    Proportion,
    create_count_rule,
)
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import log

SPLIT_NAMES = ("train", "val", "test")
FOLD_METHODS = ("kfold", "rolling")
MIN_FRACTION_AFTER_PURGE = 0.1


class _SplitIndices(NamedTuple):
    train: Array
    val: Array
    test: Array


@dataclass(frozen=True, eq=False)
class DataSplits:
    """The examples of the three splits, and the `method` that produced them.

    Attributes:
        full_train: The training split before `label_fraction` reduced it, if it did.
    """

    train: Examples
    val: Examples
    test: Examples
    method: str = "given"
    full_train: Examples | None = None

    @property
    def sizes(self) -> dict[str, int]:
        """The number of cascades in each split."""
        return {name: len(getattr(self, name)) for name in SPLIT_NAMES}

    @property
    def label_overlap(self) -> float | None:
        """The fraction of training labels that end after the first test cut, given timestamps."""
        if not self.train.observed.has_timestamps:
            return None
        first_test_cut = _compute_cut_times(self.test.observed).min()
        return float(np.mean(self.train.label_ends > first_test_cut))


@dataclass(frozen=True)
class SplitConfig(Config):
    """The `split` section of a config.

    Attributes:
        method: `time` orders by publication time and then ID, and `random` shuffles. `casflow`
            and `deephawkes` follow those papers' code, and `given` is the publisher's split. The
            default is `given` if the data has such a split, and otherwise `time`. `kfold` tests
            on one of `folds` random folds. `rolling` divides the cascades by time into `folds + 1`
            blocks, tests on block `fold + 1`, and learns from all earlier ones.
        file: A table with the columns `cascade` and `split`, which replaces `method`.
        train: The fraction of cascades in the training split.
        val: The fraction of cascades in the validation split. The remainder is the test split.
            With folds, the cascades to learn from are divided in the ratio `train` to `val`.
        seed: The seed of a random split and of `label_fraction`. It is separate from the run's
            seed, so that runs with different seeds have the same splits.
        purge: Whether `time` and `rolling` drop the training and validation cascades whose labels
            end after the first test cascade is cut.
        folds: The number of folds of `kfold` and `rolling`.
        fold: The index of the fold to test on, from 0.
        label_fraction: The fraction of the training split to keep. A smaller fraction gives a
            subset of a larger one, and the other two splits do not change.
    """

    section = "split"

    method: (
        Literal["time", "random", "casflow", "deephawkes", "given", "kfold", "rolling"] | None
    ) = None
    file: FilePath | None = None
    train: Proportion = 0.7
    val: Proportion = 0.15
    seed: NonNegativeInt = 0
    purge: bool = True
    folds: Annotated[int, create_count_rule(1000)] = 5
    fold: NonNegativeInt = 0
    label_fraction: PositiveFloat = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.train + self.val >= 1:
            raise CascnetError(
                f"split.train ({self.train}) and split.val ({self.val}) must sum to less than 1, "
                "since the remainder is the test split."
            )
        if self.fold >= self.folds:
            raise CascnetError(
                f"split.fold counts from 0, so it must be below split.folds={self.folds}, "
                f"not {self.fold}."
            )
        if self.method == "kfold" and self.folds < 2:
            raise CascnetError("split=kfold needs split.folds of 2 or more.")
        if self.label_fraction > 1:
            raise CascnetError(
                f"split.label_fraction must be at most 1, not {self.label_fraction}."
            )

    def split_examples(self, cascades: Cascades, selection: Selection) -> DataSplits:
        """Divide the examples that a task selected from `cascades`."""
        examples = selection.examples
        published_split_ids = cascades.split_index[selection.cascade_indices]
        method = self._resolve_method(cascades, has_published_split=published_split_ids.min() >= 0)
        if self.file is not None:
            indices = _read_split_indices(self.file, examples.observed.ids)
        elif method == "given":
            indices = _group_by_split(published_split_ids)
        else:
            first_rows = cascades.first_row[selection.cascade_indices]
            order = self._sort_examples(method, examples, first_rows)
            indices = self._split_ordered_indices(method, order)
            if method in ("time", "rolling") and self.purge and len(indices.test):
                indices = self._purge_overlap(examples, indices)
        self._check_unused_options(method)
        full_train = None
        if self.label_fraction < 1:
            full_train = examples.take(np.sort(indices.train))
            indices = indices._replace(train=self._subsample_labels(indices.train))
        for name, split_indices in indices._asdict().items():
            if not len(split_indices):
                raise CascnetError(
                    f"Of the {len(examples):,} cascades that pass the task's filters, "
                    f"{self.file or 'the split'} puts none in {name!r}."
                )
        train, val, test = (examples.take(np.sort(split_indices)) for split_indices in indices)
        return DataSplits(train, val, test, method, full_train)

    def _resolve_method(self, cascades: Cascades, has_published_split: bool) -> str:
        if self.file is not None:
            return "file"
        method = self.method or ("given" if has_published_split else "time")
        if method == "rolling" and not cascades.has_timestamps:
            raise CascnetError("split=rolling needs publication times, which the data lacks.")
        if method in ("time", "deephawkes") and not cascades.has_timestamps:
            log.warning("The data has no publication times, so the split is random.")
            return "random"
        return method

    def _split_ordered_indices(self, method: str, order: Array) -> _SplitIndices:
        """Divide the sorted or shuffled example indices into the three splits."""
        if method == "kfold":
            blocks = np.array_split(order, self.folds)
            test = blocks.pop(self.fold)
            # Rotating the other folds gives each fold another validation split.
            return self._split_train_and_val(
                np.concatenate(blocks[self.fold :] + blocks[: self.fold]), test
            )
        if method == "rolling":
            *earlier_blocks, test = np.array_split(order, self.folds + 1)[: self.fold + 2]
            return self._split_train_and_val(np.concatenate(earlier_blocks), test)
        return _SplitIndices(*np.split(order, self._compute_boundaries(method, len(order))))

    def _split_train_and_val(self, indices: Array, test: Array) -> _SplitIndices:
        """Split `indices` in the ratio of `train` to `val`."""
        train_fraction, val_fraction = self._get_exact_fractions()
        train_count = math.floor(
            len(indices) * train_fraction / (train_fraction + val_fraction or 1)
        )
        return _SplitIndices(indices[:train_count], indices[train_count:], test)

    def _subsample_labels(self, train: Array) -> Array:
        label_count = math.ceil(Fraction(str(self.label_fraction)) * len(train))
        return np.random.default_rng(self.seed).permutation(np.sort(train))[:label_count]

    def _purge_overlap(self, examples: Examples, indices: _SplitIndices) -> _SplitIndices:
        """Keep the test split, and divide the earlier cascades whose labels precede it."""
        earlier = np.concatenate([indices.train, indices.val])
        first_test_cut = _compute_cut_times(examples.observed)[indices.test].min()
        remaining = earlier[examples.label_ends[earlier] <= first_test_cut]
        if len(remaining) == len(earlier):
            return indices
        purged_indices = self._split_train_and_val(remaining, indices.test)
        if len(remaining) < MIN_FRACTION_AFTER_PURGE * len(earlier) or not len(
            purged_indices.train
        ):
            raise CascnetError(
                f"The labels of only {len(remaining):,} of the {len(earlier):,} training and "
                "validation cascades end before the first test cascade is cut, so the data spans "
                "too little time for this horizon. Shorten task.horizon, or accept the overlap "
                "with split.purge=false (--no-purge for `features` and `predictability`)."
            )
        log.info(
            "Purged %s cascades whose labels end after the first test cut.",
            f"{len(earlier) - len(remaining):,}",
        )
        return purged_indices

    def _check_unused_options(self, method: str) -> None:
        unused_names = [] if method in FOLD_METHODS else ["folds", "fold"]
        if method not in ("random", "casflow", "kfold") and self.label_fraction == 1:
            unused_names.append("seed")
        if method in ("file", "given"):
            unused_names += ["train", "val"]
        for name in unused_names:
            if getattr(self, name) != getattr(SplitConfig, name):
                raise CascnetError(f"split.{name} has no effect with the split method {method!r}.")

    def _sort_examples(self, method: str, examples: Examples, first_rows: Array) -> Array:
        if method in ("time", "deephawkes", "rolling"):
            return np.argsort(examples.observed.published, kind="stable")
        if method in ("random", "kfold"):
            return np.random.default_rng(self.seed).permutation(len(examples))
        # CasFlow's code shuffles the lines of the file with Python's own generator.
        order = np.argsort(first_rows).tolist()
        random.Random(self.seed).shuffle(order)
        return np.array(order)

    def _compute_boundaries(self, method: str, example_count: int) -> list[int]:
        train_fraction, val_fraction = self._get_exact_fractions()
        fractions = (train_fraction, train_fraction + val_fraction)
        if method in ("casflow", "deephawkes"):
            return [math.ceil(float(fraction) * example_count) for fraction in fractions]
        return [math.floor(fraction * example_count) for fraction in fractions]

    def _get_exact_fractions(self) -> tuple[Fraction, Fraction]:
        # In floating point, 0.7 * 90 is slightly below 63.
        return Fraction(str(self.train)), Fraction(str(self.val))


def _compute_cut_times(observed: Observed) -> Array:
    # A sequence that is observed in full is cut at each of its events.
    return observed.published + np.where(observed.window < observed.horizon, observed.window, 0)


def _group_by_split(split_ids: Array) -> _SplitIndices:
    """Group cascades by their index into `SPLIT_NAMES`, omitting those with the index -1."""
    return _SplitIndices(*(np.flatnonzero(split_ids == index) for index in range(len(SPLIT_NAMES))))


def _read_split_indices(path: str, ids: Array) -> _SplitIndices:
    from cascnet.data.readers.split_file import read_split_file

    listed_keys, split_ids = read_split_file(path)
    positions = find_sorted_keys(listed_keys, encode_ids(ids))
    unlisted_count = np.count_nonzero(positions < 0)
    unused_count = len(listed_keys) - (len(ids) - unlisted_count)
    if unlisted_count:
        log.warning(
            "%s cascades pass the filters but are not in %s, and are excluded.",
            unlisted_count,
            path,
        )
    if unused_count:
        log.warning("%s cascades of %s are not in the data, or fail a filter.", unused_count, path)
    return _group_by_split(np.where(positions >= 0, split_ids[positions], -1))
