"""Recognition of the cascades that a model learned from, in a file that may have been edited."""

import numpy as np

from cascnet.data.arrays import Array, compute_offsets
from cascnet.data.ids import encode_ids, hash_rows
from cascnet.tasks.observed import Observed

# Unrelated cascades share a weak key by chance, such as a serial ID and a first delay. A type of
# key therefore counts only if it matches in this fraction of the cascades that could match.
MIN_MATCHING_FRACTION = 0.2
MIN_MATCHING_COUNT = 3
# Smaller totals of count series are too often equal by coincidence.
MIN_DISTINCTIVE_TOTAL = 100

_ID, _ID_AND_PUBLICATION, _ID_AND_FIRST_DELAY, _ID_AND_LAST_DELAY, _TIMING = range(5)
_UNDEFINED = 0


def compute_signatures(observed: Observed) -> Array:
    """Return a hash of each cascade's ID and early timing, which any edit changes."""
    published = np.nan_to_num(observed.published).astype(np.int64)
    timing = np.add.reduceat(_to_milliseconds(observed.delay), observed.ptr[:-1])
    if observed.counts is not None:
        timing = np.diff(compute_offsets(observed.counts.cumulative_counts)[observed.counts.ptr])
    return hash_rows(np.stack([encode_ids(observed.ids), published, observed.size, timing], axis=1))


def compute_weak_keys(observed: Observed) -> Array:
    """Return hashes of which a small edit leaves some unchanged, `[cascade_count, 5]`."""
    ids = encode_ids(observed.ids)
    delays = _to_milliseconds(observed.delay)
    is_dated = ~np.isnan(observed.published)
    published = np.nan_to_num(observed.published).astype(np.int64)
    last_delay = _to_milliseconds(observed.lifetimes)
    first_delay = delays[np.minimum(observed.ptr[:-1] + 1, observed.ptr[1:] - 1)]
    has_timing = is_dated
    if observed.counts is not None:
        # The intervals' ends are the same in many series, so a large total replaces the last delay.
        totals = observed.counts.totals
        last_delay = np.where(totals >= MIN_DISTINCTIVE_TOTAL, totals, 0)
        has_timing = is_dated & (last_delay > 0)
    definitions = {
        _ID: ([ids], True),
        _ID_AND_PUBLICATION: ([ids, published], is_dated),
        _ID_AND_FIRST_DELAY: ([ids, first_delay], first_delay > 0),
        _ID_AND_LAST_DELAY: ([ids, last_delay], last_delay > 0),
        _TIMING: ([published, first_delay, last_delay], has_timing),
    }
    columns = []
    for key_type, (values, is_defined) in definitions.items():
        hashes = hash_rows(np.stack([np.full_like(ids, key_type), *values], 1))
        columns.append(np.where(is_defined, hashes, _UNDEFINED))
    return np.stack(columns, 1)


def find_learned_cascades(observed: Observed, signatures: Array, weak_keys: Array) -> Array:
    """Return a mask of the cascades that have one of `signatures`, or are edited copies.

    If enough cascades agree with stored ones in their ID and a time, the file uses the stored IDs,
    and every stored ID counts. If enough agree in their timing alone, the IDs were replaced.
    """
    is_recognized = np.isin(compute_signatures(observed), signatures)
    if not len(weak_keys):
        return is_recognized
    keys = compute_weak_keys(observed)
    is_defined = keys != _UNDEFINED
    matches = np.isin(keys, weak_keys) & is_defined
    for key_type in (_ID_AND_PUBLICATION, _ID_AND_FIRST_DELAY, _ID_AND_LAST_DELAY):
        candidate_count = (matches[:, _ID] & is_defined[:, key_type]).sum()
        if _is_systematic(matches[:, key_type].sum(), candidate_count):
            is_recognized |= matches[:, _ID]
    if _is_systematic(matches[:, _TIMING].sum(), min(len(keys), len(weak_keys))):
        is_recognized |= matches[:, _TIMING]
    return is_recognized


def _is_systematic(match_count: int, candidate_count: int) -> bool:
    return match_count >= max(MIN_MATCHING_FRACTION * candidate_count, MIN_MATCHING_COUNT)


def _to_milliseconds(seconds: Array) -> Array:
    return (seconds * 1000).round().astype(np.int64)
