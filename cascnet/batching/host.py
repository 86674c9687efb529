"""Batches that are assembled on the host, for models without a collator."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cascnet.batching.batch import Batch
from cascnet.data.arrays import Array, compute_offsets

Fields = dict[str, Any]


@dataclass(frozen=True)
class HostLoader:
    """Iterates over batches that `create_batch` builds from cascade indices.

    It is not a torch `DataLoader`, which Lightning would shard a second time under DDP.
    """

    create_batch: Callable[[Array], Batch]
    batches: Sequence[Array]
    pins_memory: bool

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Batch]:
        for cascade_indices in self.batches:
            batch = self.create_batch(cascade_indices)
            yield batch.pin_memory() if self.pins_memory else batch


def build_graph_fields(lengths: Array, local_parent: Array) -> Fields:
    """Return the fields `ptr`, `batch`, `parent` and `edge_index` of a `Batch`.

    Args:
        lengths: Number of events in each cascade, `[batch_size]`.
        local_parent: Index of each event's parent within its cascade, `[event_count]`.
    """
    ptr = compute_offsets(lengths)
    cascade_indices = np.repeat(np.arange(len(lengths)), lengths)
    parent = local_parent + ptr[cascade_indices]
    parent[ptr[:-1]] = -1
    children = np.flatnonzero(parent >= 0)
    return {
        "ptr": ptr,
        "batch": cascade_indices,
        "parent": parent,
        "edge_index": np.stack([parent[children], children]),
    }
