"""Assignment of cascades to batches, under limits on both cascades and events."""

import math

import numpy as np

from cascnet.data.arrays import Array, compute_offsets


def sample_training_batches(
    lengths: Array,
    batch_size: int,
    max_events: int,
    batches_per_bucket: int,
    rng: np.random.Generator,
) -> list[Array]:
    """Return the cascade indices of each batch of one shuffled epoch.

    Args:
        lengths: The event count of each cascade, `[cascade_count]`.
        batch_size: The maximum number of cascades per batch.
        max_events: The maximum number of events per batch, unless it has only one cascade.
        batches_per_bucket: The number of consecutive batches whose cascades are sorted by length
            together, so that each batch has cascades of similar length.
        rng: The generator that shuffles the cascades, and then the batches.
    """
    order = rng.permutation(len(lengths))
    bucket_indices = np.arange(len(order)) // (batch_size * batches_per_bucket)
    order = order[np.lexsort((lengths[order], bucket_indices))]
    batches = _split_into_batches(order, lengths, batch_size, max_events)
    return [batches[index] for index in rng.permutation(len(batches))]


def build_inference_batches(lengths: Array, batch_size: int, max_events: int) -> list[Array]:
    """Return the cascade indices of each batch, in order of increasing length."""
    order = np.argsort(lengths, kind="stable")
    return _split_into_batches(order, lengths, batch_size, max_events)


def shard_batches(batches: list[Array], rank: int, world_size: int) -> list[Array]:
    """Return the batches of `rank`, repeating the first few to equalize the shard lengths."""
    step_count = math.ceil(len(batches) / world_size)
    indices = range(rank, step_count * world_size, world_size)
    return [batches[index % len(batches)] for index in indices]


def _split_into_batches(
    order: Array, lengths: Array, batch_size: int, max_events: int
) -> list[Array]:
    """Split `order` at each multiple of `batch_size`, and before exceeding `max_events`.

    A cascade with more than `max_events` events forms a batch by itself.
    """
    event_offsets = compute_offsets(lengths[order])
    batches = []
    start = 0
    while start < len(order):
        max_offset = event_offsets[start] + max_events
        event_limit_stop = int(np.searchsorted(event_offsets, max_offset, side="right")) - 1
        size_limit_stop = (start // batch_size + 1) * batch_size
        stop = max(min(event_limit_stop, size_limit_stop), start + 1)
        batches.append(order[start:stop])
        start = stop
    return batches
