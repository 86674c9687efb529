"""Ranks and top-k selection over the scores of users."""

import numpy as np

from cascnet.data.arrays import Array


def compute_pessimistic_ranks(scores: Array, columns: Array) -> Array:
    """Return the rank of one column in each row, placing it after all columns that tie with it.

    Args:
        scores: `[row_count, user_count]`.
        columns: The column to rank in each row, `[row_count]`. The rank of -1 is NaN.
    """
    pairs = zip(scores, columns, strict=True)
    ranks = [np.count_nonzero(row >= row[column]) for row, column in pairs]
    return np.where(columns >= 0, ranks, np.nan)


def select_top_k(scores: Array, k: int) -> Array:
    """Return the indices of the `k` highest finite `scores`, in order and then by index."""
    k = min(k, len(scores))
    if not k:
        return np.empty(0, np.int64)
    # Each of k chunks has a score of at least `threshold`. `np.partition` is slow on many ties.
    threshold = scores[: len(scores) // k * k].reshape(k, -1).max(1).min()
    indices = np.flatnonzero(scores > threshold)
    if len(indices) < k:
        indices = np.append(indices, np.flatnonzero(scores == threshold)[:k])
    indices = indices[np.argsort(-scores[indices], kind="stable")[:k]]
    return indices[scores[indices] > -np.inf]
