"""Encode lists of raw string IDs, for the readers of formats with one record per cascade."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.ids import NO_ID, encode_ids, is_hashed
from cascnet.utils.errors import CascnetError


def sort_cascade_ids(
    raw_ids: Sequence[str], get_location: Callable[[int], str | Path]
) -> tuple[Array, Array]:
    """Sort cascade IDs, as integers if all are plain integers and otherwise as strings.

    Args:
        raw_ids: One ID per cascade, in source order.
        get_location: Maps an index into `raw_ids` to its source location, for error messages.

    Returns:
        The sorted IDs, and the index of each of `raw_ids` among them, both `[cascade_count]`.

    Raises:
        CascnetError: If an ID occurs more than once.
    """
    keys = encode_ids(raw_ids)
    has_string_ids = (is_hashed(keys) | (keys == NO_ID)).any()
    ids = np.array(raw_ids, object) if has_string_ids else keys
    unique_ids, first_indices, inverse_indices = np.unique(
        ids, return_index=True, return_inverse=True
    )
    if len(unique_ids) < len(ids):
        first_occurrences = first_indices[inverse_indices]
        duplicate_index = np.flatnonzero(first_occurrences != np.arange(len(ids)))[0]
        raise CascnetError(
            f"{get_location(duplicate_index)}: cascade {raw_ids[duplicate_index]!r} is already in "
            f"{get_location(first_occurrences[duplicate_index])}."
        )
    return unique_ids, inverse_indices


def encode_user_ids(raw_ids: Sequence[str]) -> tuple[Array, Array]:
    """Encode user IDs as 64-bit keys.

    Returns:
        The key of each of `raw_ids`, and the sorted, distinct IDs whose keys are hashes and
        cannot be inverted.
    """
    keys = encode_ids(raw_ids)
    hashed_ids = {raw_ids[index] for index in np.flatnonzero(is_hashed(keys)).tolist()}
    return keys, np.array(sorted(hashed_ids), object)
