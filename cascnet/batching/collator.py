"""Collation of batches from a `TensorStore`, in exact shapes or padded to bucketed shapes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cascnet.batching.batch import Batch
from cascnet.batching.store import TensorStore
from cascnet.data.arrays import Array, compute_offsets, concatenate_ranges

# The smallest buckets. Below them, the time of a GPU step does not depend on its shape.
MIN_BUCKET_LENGTH = 32
MIN_BUCKET_ROW_COUNT = 2048


class Dimension(NamedTuple):
    """A size that varies between batches.

    Attributes:
        sizes: The size of each cascade in the store, `[cascade_count]`.
        is_maximum: Whether a batch's size is the maximum of its cascades' sizes, or their sum.
        multiple: A size that is not padded to a bucket is rounded up to a multiple of this.
    """

    sizes: Array
    is_maximum: bool = False
    multiple: int = 1


class Collator:
    """The base collator, which gathers only dense features. Subclasses add ragged features."""

    def list_dimensions(self, store: TensorStore) -> list[Dimension]:
        """Return the dimensions whose sizes `gather_ragged` receives as `shape`."""
        return []

    def gather_ragged(
        self, store: TensorStore, cascade_indices: Tensor, shape: tuple[int, ...]
    ) -> dict[str, Any]:
        """Return the ragged fields, whose shapes depend only on the batch size and `shape`."""
        return {}


class BatchRequest(NamedTuple):
    """A batch that has not been gathered yet.

    Attributes:
        collator: The collator that gathers the ragged features.
        store: The features of the data set.
        cascade_indices: Indices into `store` on its device, `[batch_size]`.
        shape: The size of each of the collator's dimensions.
        is_padded: Whether `cascade_indices` may include padding cascades.
    """

    collator: Collator
    store: TensorStore
    cascade_indices: Tensor
    shape: tuple[int, ...]
    is_padded: bool

    @property
    def bucket(self) -> tuple[int, ...]:
        """The batch size and `shape`, which together determine the shape of every tensor."""
        return (self.cascade_indices.shape[0], *self.shape)

    def collate_batch(self) -> Batch:
        """Gather the batch on the store's device."""
        fields = self.store.gather_dense(self.cascade_indices)
        if self.is_padded:
            fields["cascade_mask"] = self.cascade_indices < self.store.cascade_count
        ragged_fields = self.collator.gather_ragged(self.store, self.cascade_indices, self.shape)
        return Batch(**fields, **ragged_fields)


class BatchLoader:
    """An iterable over the batches of an epoch, whose indices are uploaded in one copy.

    Args:
        collator: The collator that gathers the ragged features.
        store: The features of the data set.
        batches: The cascade indices of each batch.
        is_padded: Whether to round each size up to a power of two, so that few shapes occur.

    Attributes:
        requests: One request per batch.
        defers_collation: Whether iteration yields the requests instead of their batches.
    """

    def __init__(
        self, collator: Collator, store: TensorStore, batches: Sequence[Array], is_padded: bool
    ) -> None:
        batch_sizes = np.array([len(batch) for batch in batches])
        cascade_indices = np.concatenate(batches)
        batch_starts = compute_offsets(batch_sizes)[:-1]
        dimensions = collator.list_dimensions(store)
        shapes = np.empty((len(batches), len(dimensions)), np.int64)
        for column, dimension in enumerate(dimensions):
            shapes[:, column] = _compute_sizes(dimension, cascade_indices, batch_starts, is_padded)

        padded_sizes = batch_sizes
        if is_padded:
            padded_sizes = _round_to_bucket(batch_sizes, MIN_BUCKET_LENGTH)
        # The index `cascade_count` denotes a padding cascade.
        padded_indices = np.full(padded_sizes.sum(), store.cascade_count)
        padded_starts = compute_offsets(padded_sizes)[:-1]
        padded_indices[concatenate_ranges(padded_starts, batch_sizes)] = cascade_indices
        device_indices = torch.from_numpy(padded_indices).to(store.device)
        index_tensors = device_indices.split(padded_sizes.tolist())
        self.defers_collation = False
        self.requests = [
            BatchRequest(collator, store, indices, tuple(shape), is_padded)
            for indices, shape in zip(index_tensors, shapes.tolist(), strict=True)
        ]

    def __len__(self) -> int:
        return len(self.requests)

    def __iter__(self) -> Iterator[Any]:
        if self.defers_collation:
            return iter(self.requests)
        return (request.collate_batch() for request in self.requests)


def _compute_sizes(
    dimension: Dimension, cascade_indices: Array, batch_starts: Array, is_padded: bool
) -> Array:
    """Return the size of `dimension` in each batch."""
    reduction = np.maximum if dimension.is_maximum else np.add
    sizes = reduction.reduceat(dimension.sizes[cascade_indices], batch_starts)
    if not is_padded:
        padding = -sizes % dimension.multiple
        return sizes + padding
    if dimension.is_maximum:
        return _round_to_bucket(sizes, MIN_BUCKET_LENGTH).clip(max=dimension.sizes.max())
    return _round_to_bucket(sizes, MIN_BUCKET_ROW_COUNT)


def _round_to_bucket(sizes: Array, minimum: int) -> Array:
    """Round each size up to a power of two that is at least `minimum`."""
    return 2 ** np.ceil(np.log2(sizes.clip(min=minimum))).astype(np.int64)
