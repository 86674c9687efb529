"""Point-in-time features of the observed users' activity in the training cascades.

The state holds three logs, each sorted by user and then by timestamp:

- `acts`: every event, at its timestamp.
- `posts`: the outcome of each cascade for its author, at the cascade's horizon.
- `joins`: the outcome of each cascade for each other participant, at the cascade's horizon.

The outcome is log2 of the final size. In a count table, it is known only at the end of the interval
that contains the horizon. A cascade's features count the events before its publication, which
excludes its own, and the outcomes before the end of its observation window.
"""

from typing import Any, NamedTuple

import numpy as np

from cascnet.data.arrays import Array, compute_offsets
from cascnet.data.events import Events
from cascnet.data.ids import NO_ID
from cascnet.features.users import create_salt, find_hashed_keys, hash_keys, mark_first_user_events
from cascnet.tasks.observed import Examples, Observed
from cascnet.utils.jit import compile_jit


class _PastOutcomes(NamedTuple):
    """The number of finished cascades per query, and the sum of their outcomes."""

    counts: Array
    totals: Array


def is_available(cascades: Events, window: float) -> bool:
    """Return whether `cascades` have users and absolute timestamps."""
    return cascades.has_timestamps and "users" in cascades.provides


def fit_state(train: Examples) -> dict[str, Any]:
    """Build the three logs from the training examples.

    Returns:
        The hashed `users` and their `salt`. For each log, `<log>_ptr` holds the offsets of each
        user's entries, and `<log>_time` their timestamps. For `posts` and `joins`, `<log>_total`
        holds each user's cumulative sum of outcomes.
    """
    observed = train.observed
    users, user_indices = np.unique(observed.user, return_inverse=True)
    salt = create_salt(users)
    state: dict[str, Any] = {"users": hash_keys(users, salt), "salt": salt}

    def add_log(name: str, mask: Array, timestamps: Array, outcomes: Array | None = None) -> None:
        order = np.flatnonzero(mask)[np.lexsort((timestamps[mask], user_indices[mask]))]
        ptr = compute_offsets(np.bincount(user_indices[order], minlength=len(users)))
        state[f"{name}_ptr"] = ptr
        state[f"{name}_time"] = timestamps[order]
        if outcomes is not None:
            state[f"{name}_total"] = _accumulate_per_user(outcomes[order], ptr)

    has_user = observed.user != NO_ID
    is_root = observed.parent < 0
    is_first_reshare = mark_first_user_events(observed) & ~is_root
    event_timestamps = observed.spread(observed.published) + observed.delay
    label_timestamps = observed.spread(train.label_ends)
    log_final_sizes = observed.spread(np.log2(observed.size + train.growth))
    add_log("acts", has_user, event_timestamps)
    add_log("posts", has_user & is_root, label_timestamps, log_final_sizes)
    add_log("joins", has_user & is_first_reshare, label_timestamps, log_final_sizes)
    return state


def compute_features(observed: Observed, state: dict[str, Any]) -> dict[str, Array]:
    """Compute the history features, each `[cascade_count]`, given the result of `fit_state`.

    The `*_success` features are the mean log2 final size of the finished cascades, or NaN if
    there are none.
    """
    user_indices = find_hashed_keys(state["users"], state.get("salt", 0), observed.user)
    root_indices = observed.ptr[:-1]
    window_ends = observed.published + observed.window

    past_event_counts, _ = _search_log(
        state["acts_ptr"], state["acts_time"], user_indices, observed.spread(observed.published)
    )
    authored = _query_outcomes(state, "posts", user_indices[root_indices], window_ends)
    features = {
        "author_past_events": past_event_counts[root_indices],
        "author_past_cascades": authored.counts,
        "author_past_success": _compute_mean(authored.totals, authored.counts),
    }
    if not observed.window.any() or observed.counts is not None:
        return features

    joined = _query_outcomes(state, "joins", user_indices, observed.spread(window_ends))
    returning_counts = np.add.reduceat(past_event_counts > 0, root_indices, dtype=float)
    features["past_events"] = np.add.reduceat(past_event_counts, root_indices) / observed.size
    features["returning_share"] = returning_counts / observed.size
    features["past_success"] = _compute_mean(
        np.add.reduceat(joined.totals, root_indices), np.add.reduceat(joined.counts, root_indices)
    )
    return features


def _query_outcomes(
    state: dict[str, Any], log_name: str, user_indices: Array, cutoffs: Array
) -> _PastOutcomes:
    """Aggregate each user's outcomes in the log `log_name` before the timestamp in `cutoffs`."""
    counts, last_indices = _search_log(
        state[f"{log_name}_ptr"], state[f"{log_name}_time"], user_indices, cutoffs
    )
    # The index -1 of a user without entries selects the appended 0.
    totals = np.append(state[f"{log_name}_total"], 0)[last_indices]
    return _PastOutcomes(counts, totals)


def _compute_mean(totals: Array, counts: Array) -> Array:
    """Return `totals / counts`, with NaN where the count is 0."""
    return totals / np.where(counts > 0, counts, np.nan)


@compile_jit
def _accumulate_per_user(values: Array, ptr: Array) -> Array:
    """Return the cumulative sums of `values` within each user's segment.

    Differences of one global cumulative sum would leak other users' future through rounding.
    """
    totals = values.copy()
    for user in range(len(ptr) - 1):
        for entry in range(ptr[user] + 1, ptr[user + 1]):
            totals[entry] += totals[entry - 1]
    return totals


@compile_jit
def _search_log(
    ptr: Array, timestamps: Array, user_indices: Array, cutoffs: Array
) -> tuple[Array, Array]:
    """Find the log entries of each user in `user_indices` before its timestamp in `cutoffs`.

    Returns:
        The number of such entries, and the index of the last one or -1, each `[query_count]`.
        The user index -1 has no entries.
    """
    counts = np.zeros(len(user_indices), np.int64)
    last_indices = np.full(len(user_indices), -1)
    for query, user in enumerate(user_indices):
        if user >= 0:
            counts[query] = np.searchsorted(timestamps[ptr[user] : ptr[user + 1]], cutoffs[query])
            if counts[query]:
                last_indices[query] = ptr[user] + counts[query] - 1
    return counts, last_indices
