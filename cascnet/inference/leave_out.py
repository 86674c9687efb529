"""Explanation of any model's forecasts, by forecasting again without some of the events."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cascnet.data.arrays import Array, compute_offsets, concatenate_ranges
from cascnet.inference.attribution import (
    LOG_GROWTH_SCALE,
    Attribution,
    NamedContributions,
    RangeContributions,
)
from cascnet.inference.class_contrast import ClassContrast, predict_probabilities
from cascnet.tasks.observed import Observed
from cascnet.tasks.targets import ClassTarget
from cascnet.utils.jit import compile_jit
from cascnet.utils.logging import suppress_info_logs, track_progress

# A cascade with more reshares or intervals is divided into this many ranges, so that the cost is
# linear in its length.
MAX_RANGE_COUNT = 32
# The edited copies are forecast in chunks of about this many events.
EVENT_CHUNK_SIZE = 2**19
# The memory that a copy needs besides its events, in events.
COPY_OVERHEAD = 32


def explain_by_leaving_out(model: Any, observed: Observed) -> Attribution:
    """Attribute to each range of reshares the decrease of the forecast when it is left out.

    The baseline is the forecast for the root alone. The contributions ignore interactions, so in
    general they do not sum to the forecast's distance from it.
    """
    target = model.task.prediction_target
    scale: str | Array = LOG_GROWTH_SCALE
    labels = np.zeros(len(observed), int)

    def compute_outputs(cascades: Observed) -> Array:
        if isinstance(target, ClassTarget):
            return predict_probabilities(model, cascades)
        return np.log2(1 + model.forecast(cascades).growth.astype(float))[:, None]

    outputs = compute_outputs(observed)
    if isinstance(target, ClassTarget):
        contrast = ClassContrast.from_probabilities(target.names, outputs)
        labels = contrast.labels
        scale = contrast.format_probability_scales()
    forecast = outputs[np.arange(len(observed)), labels]

    # The root is the event 0, and belongs to no interval.
    first_index = int(observed.counts is None)
    lengths = _count_stored_elements(observed)
    cascade_indices, starts, stops = split_ranges(lengths - first_index)
    starts += first_index
    stops += first_index
    # Leaving out a cascade's only range gives its baseline. Other cascades need one more copy.
    range_counts = np.bincount(cascade_indices, minlength=len(observed))
    divided_indices = np.flatnonzero(range_counts > 1)
    copy_indices = np.append(cascade_indices, divided_indices)
    copy_values = _forecast_copies(
        compute_outputs,
        observed,
        labels,
        copy_indices,
        np.append(starts, np.full(len(divided_indices), first_index)),
        np.append(stops, lengths[divided_indices]),
    )
    range_values, root_values = np.split(copy_values, [len(cascade_indices)])
    baseline = forecast.copy()
    baseline[cascade_indices] = range_values
    baseline[divided_indices] = root_values
    contributions = forecast[cascade_indices] - range_values
    return Attribution(
        baseline=baseline,
        forecast=forecast,
        scale=scale,
        method="leave_out",
        named=NamedContributions(["root"], np.where(range_counts == 0, 0, np.nan)[:, None]),
        ranges=RangeContributions(cascade_indices, starts, stops, contributions),
    )


def split_ranges(lengths: Array) -> tuple[Array, Array, Array]:
    """Divide each `range(length)` evenly into at most `MAX_RANGE_COUNT` non-empty ranges.

    Returns:
        For each range, its index into `lengths`, its start and its stop.
    """
    range_counts = np.minimum(lengths, MAX_RANGE_COUNT)
    indices = np.repeat(np.arange(len(lengths)), range_counts)
    ranks = concatenate_ranges(np.zeros_like(range_counts), range_counts)
    starts = ranks * lengths[indices] // range_counts[indices]
    stops = (ranks + 1) * lengths[indices] // range_counts[indices]
    return indices, starts, stops


def remove_ranges(observed: Observed, starts: Array, stops: Array) -> Observed:
    """Remove the events `starts[i]:stops[i]` of each cascade `i`, which must exclude its root.

    An event whose parent is removed is attached to its nearest remaining ancestor. For a count
    table, the ranges select intervals, whose counts become 0. The windows do not change.
    """
    lengths = _count_stored_elements(observed)
    keep_mask = np.ones(lengths.sum(), bool)
    keep_mask[concatenate_ranges(compute_offsets(lengths)[:-1] + starts, stops - starts)] = False
    if observed.counts is not None:
        totals = compute_offsets(observed.counts.interval_counts * keep_mask)
        cumulative_counts = totals[1:] - np.repeat(totals[observed.counts.ptr[:-1]], lengths)
        counts = replace(observed.counts, cumulative_counts=cumulative_counts)
        return replace(observed, counts=counts, size=1 + counts.totals)

    columns = {name: getattr(observed, name) for name in observed.event_fields}
    columns["parent"] = _compute_new_parents(observed.parent, observed.ptr, keep_mask)
    if observed.event_attributes is not None:
        columns["event_attributes"] = observed.event_attributes
    return replace(
        observed,
        ptr=compute_offsets(lengths - (stops - starts)),
        size=observed.size - (stops - starts),
        **{name: values[keep_mask] for name, values in columns.items()},
    )


def _count_stored_elements(observed: Observed) -> Array:
    """Return each cascade's number of events, or of intervals for a count table."""
    return observed.lengths if observed.counts is None else observed.counts.lengths


def _forecast_copies(
    compute_outputs: Callable[[Observed], Array],
    observed: Observed,
    labels: Array,
    cascade_indices: Array,
    starts: Array,
    stops: Array,
) -> Array:
    """Return the output `labels[i]` for each cascade `i` of `cascade_indices` without a range."""
    values = np.empty(len(cascade_indices))
    costs = _count_stored_elements(observed)[cascade_indices] + COPY_OVERHEAD
    chunk_indices = compute_offsets(costs)[:-1] // EVENT_CHUNK_SIZE
    chunk_starts = np.flatnonzero(np.diff(chunk_indices, prepend=-1))
    with track_progress("Leaving events out", len(values)) as advance_progress:
        for chunk in np.split(np.arange(len(values)), chunk_starts)[1:]:
            copies = observed.take(cascade_indices[chunk])
            with suppress_info_logs():
                outputs = compute_outputs(remove_ranges(copies, starts[chunk], stops[chunk]))
            values[chunk] = outputs[np.arange(len(chunk)), labels[cascade_indices[chunk]]]
            advance_progress(len(chunk))
    return values


@compile_jit
def _compute_new_parents(parents: Array, ptr: Array, keep_mask: Array) -> Array:
    """Return the index among the kept events of each event's nearest kept proper ancestor."""
    new_parents = parents.copy()
    # For a removed event, this is the new index of the ancestor that replaces it.
    new_indices = np.zeros_like(parents)
    for cascade in range(len(ptr) - 1):
        root = ptr[cascade]
        next_index = 1
        for event in range(root + 1, ptr[cascade + 1]):
            new_parents[event] = new_indices[root + parents[event]]
            new_indices[event] = next_index if keep_mask[event] else new_parents[event]
            next_index += keep_mask[event]
    return new_parents
