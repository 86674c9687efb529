"""The conversion of item attributes, vectors, event columns and window lengths into features."""

from collections.abc import Iterable

import numpy as np

from cascnet.data.arrays import Array, Ragged
from cascnet.data.events import Events
from cascnet.data.timestamps import TIME_RESOLUTION
from cascnet.nn.array_state import ArrayState
from cascnet.nn.column_scaling import (
    PRINCIPAL_COMPONENT_COUNT,
    apply_scaling,
    fit_projection,
    fit_scaling,
)
from cascnet.tasks.observed import Examples, Observed
from cascnet.utils.cache import compute_digest

# The batch field that holds the standardized columns of each side input.
BATCH_FIELDS = {
    "items": "item_attributes",
    "vectors": "item_vectors",
    "event_columns": "event_attributes",
}
# The source that holds the length of each window, which varies under `task.observe_events`.
WINDOW_SOURCE = "window"
# The features of a source are scaled down if their variances would add up to more than this.
MAX_SOURCE_VARIANCE = 4


class SideInputEncoder(ArrayState):
    """Standardizes side inputs, and summarizes them as one row of features per cascade.

    A source is a key of `BATCH_FIELDS`, or `WINDOW_SOURCE`. Without a source, the encoder adds
    nothing to a `state_dict`.
    """

    @property
    def sources(self) -> list[str]:
        """The fitted sources, in the order of their features."""
        return self.values.get("sources", [])

    @property
    def feature_count(self) -> int:
        """The number of columns of `side_features`."""
        return sum(self[f"{source}.projection"].shape[1] for source in self.sources)

    def fit_sources(self, sources: Iterable[str], train: Examples) -> None:
        """Append those of `sources` that `train` has. A fitted source keeps its statistics."""
        for source in sources:
            names, values = _get_columns(train.observed, source)
            if names and source not in self.sources:
                self.values[f"{source}.names"] = list(names)
                self.values[f"{source}.scaling"] = fit_scaling(values)
                self._fit_summary(source, train)
                self.values["sources"] = [*self.sources, source]

    def describe_mismatch(self, cascades: Events, source: str) -> str | None:
        """Describe what `cascades` lacks of a fitted `source`, or return None if it has all."""
        if source == WINDOW_SOURCE:
            return None
        expected_names = self[f"{source}.names"]
        names, _ = _get_columns(cascades, source)
        if source == "vectors":
            if len(names) == len(expected_names):
                return None
            return (
                f"vectors of size {len(expected_names)}, but the data has "
                f"{f'vectors of size {len(names)}' if names else 'none'}. "
                "Pass the same type of vectors (--vectors)"
            )
        # The summary consists of blocks, each of which has one statistic of every column.
        is_feature = self[f"{source}.projection"].any(axis=1)
        is_required = is_feature.reshape(-1, len(expected_names)).any(axis=0)
        missing_names = [
            name
            for name, is_used in zip(expected_names, is_required, strict=True)
            if is_used and name not in names
        ]
        if not missing_names:
            return None
        description, options = ("item", "--items, --item-columns")
        if source == "event_columns":
            description, options = ("event", "--event-columns")
        return (
            f"{description} columns that the data lacks: {', '.join(missing_names)}. "
            f"Pass them as in training ({options})"
        )

    def compute_features(
        self, observed: Observed, max_length: int | None = None
    ) -> dict[str, Array | Ragged]:
        """Return the `BATCH_FIELDS` of the sources that `observed` has.

        If it has all of them, the result also holds `side_features`, unless that has no columns.

        Args:
            observed: The cascades.
            max_length: The number of events per cascade in `event_attributes`. `side_features`
                summarizes all observed events.
        """
        features: dict[str, Array | Ragged] = {}
        blocks = []
        for source in self.sources:
            if self.describe_mismatch(observed, source):
                continue
            values = self._select_columns(observed, source)
            scores = apply_scaling(values, self[f"{source}.scaling"])
            if source == "event_columns":
                lengths = np.minimum(observed.lengths, max_length or len(scores))
                indices = np.arange(len(observed))
                features["event_attributes"] = observed.ragged(scores).take_prefixes(
                    indices, lengths
                )
            elif source in BATCH_FIELDS:
                features[BATCH_FIELDS[source]] = scores
            summary = _summarize_columns(observed, source, values, scores)
            summary = apply_scaling(summary, self[f"{source}.summary_scaling"])
            blocks.append(summary @ self[f"{source}.projection"])
        if self.feature_count and len(blocks) == len(self.sources):
            features["side_features"] = np.hstack(blocks, dtype=np.float32)
        return features

    def _fit_summary(self, source: str, train: Examples) -> None:
        """Fit the scaling of a source's summary, and its projection to the source's features."""
        observed = train.observed
        values = self._select_columns(observed, source)
        scores = apply_scaling(values, self[f"{source}.scaling"])
        summary = _summarize_columns(observed, source, values, scores)
        scaling = fit_scaling(summary)
        if source == "event_columns":  # The total of a constant column only counts the events.
            is_constant = (self[f"{source}.scaling"][2] == 0) & np.isfinite(values).all(axis=0)
            scaling[:, np.resize(is_constant, summary.shape[1])] = 0
        summary = apply_scaling(summary, scaling)
        distinct_indices = {
            compute_digest(summary[:, index].copy()): index for index in np.flatnonzero(scaling[2])
        }
        feature_count = len(distinct_indices)
        if source == "vectors" and feature_count > PRINCIPAL_COMPONENT_COUNT:
            projection = fit_projection(summary, _compute_size_residuals(train))
        else:
            projection = np.eye(summary.shape[1])[:, sorted(distinct_indices.values())]
            projection *= np.sqrt(MAX_SOURCE_VARIANCE / max(feature_count, MAX_SOURCE_VARIANCE))
        self.values[f"{source}.summary_scaling"] = scaling
        self.values[f"{source}.projection"] = projection

    def _select_columns(self, observed: Observed, source: str) -> Array:
        """Return the columns in their training order. An absent one, which is unused, is NaN."""
        names, values = _get_columns(observed, source)
        expected_names = self[f"{source}.names"]
        if list(names) == expected_names:
            return values
        padded_values = np.column_stack([values, np.full(len(values), np.nan)])
        indices = [names.index(name) if name in names else -1 for name in expected_names]
        return padded_values[:, indices]


def _get_columns(cascades: Events, source: str) -> tuple[tuple[str, ...], Array]:
    """Return the names and the values of a source, which has no columns if it is absent."""
    if source == "items":
        return cascades.item_names, cascades.items
    if source == "vectors":
        return tuple(map(str, range(cascades.vectors.shape[1]))), cascades.vectors
    if source == WINDOW_SOURCE:
        assert isinstance(cascades, Observed)
        return ("log_window",), np.log(cascades.window.clip(min=TIME_RESOLUTION))[:, None]
    if cascades.event_attributes is None:
        return (), np.empty((len(cascades.delay), 0))
    return cascades.event_attribute_names, cascades.event_attributes


def _summarize_columns(observed: Observed, source: str, values: Array, scores: Array) -> Array:
    """Return one row per cascade from the raw `values` of a source and their z-scores."""
    if source not in ("items", "event_columns"):
        return scores
    valid_mask = np.isfinite(values)
    if source == "items":
        return np.hstack([scores, valid_mask])
    root_indices = observed.ptr[:-1]
    valid_counts = np.add.reduceat(valid_mask, root_indices, dtype=float)
    totals = np.add.reduceat(np.where(valid_mask, values, 0), root_indices, dtype=float)
    return np.hstack(
        [
            scores[root_indices],
            np.add.reduceat(scores, root_indices, dtype=float) / valid_counts.clip(min=1),
            np.maximum.reduceat(scores, root_indices),
            totals,
            valid_counts / observed.lengths[:, None],
        ]
    )


def _compute_size_residuals(train: Examples) -> Array:
    """Return the part of log2(1 + growth) that the observed size and the window do not explain."""
    observed = train.observed
    predictors = np.column_stack(
        [np.ones(len(train)), np.log(observed.size), np.log1p(observed.window)]
    )
    coefficients, *_ = np.linalg.lstsq(predictors, train.log_growth)
    return train.log_growth - predictors @ coefficients
