"""The features of a data set's cascades, as a table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cascnet.data.arrays import Array, find_sorted_keys
from cascnet.data.ids import create_id_series, encode_ids
from cascnet.data.reading import as_cascades
from cascnet.features.table import STATELESS_GROUPS, FeatureOptions, compute_feature_columns
from cascnet.tasks.splits import SPLIT_NAMES, DataSplits, SplitConfig
from cascnet.tasks.task import Task
from cascnet.utils.config import get_parameter_defaults
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import log

if TYPE_CHECKING:
    import polars


def feature_table(
    cascades: Any,
    groups: Sequence[str] | None = None,
    *,
    labels: bool = False,
    purge: bool = True,
    **options: Any,
) -> "polars.DataFrame":
    """Compute a table with one row per cascade and one column `group.name` per feature.

    User histories, the derived graph and the vocabulary are fitted on the training cascades of the
    default split. If too few cascades reach the horizon to form a split, the groups that depend on
    them are omitted.

    Args:
        cascades: `Cascades`, or a path or frame for `cascnet.read`.
        groups: The feature groups. The default is all groups that the data supports.
        labels: Whether to add the columns `split` and `growth`, which are null for cascades that
            belong to no split.
        purge: The `purge` option of `SplitConfig`.
        options: The fields of `Task` and of `FeatureOptions`.
    """
    import polars

    feature_overrides = {
        name: options.pop(name)
        for name in get_parameter_defaults(FeatureOptions)
        if name in options
    }
    feature_options = FeatureOptions.from_dict(feature_overrides | {"groups": groups})
    cascades = as_cascades(cascades)
    task = Task.from_dict(options)
    selected_groups = feature_options.resolve_groups(cascades, task.observe)

    splits = None
    if labels or any(group not in STATELESS_GROUPS for group in selected_groups):
        try:
            splits = SplitConfig(purge=purge).split_examples(cascades, task.select(cascades))
        except CascnetError as error:
            if labels or groups is not None or "popularity" in cascades.provides:
                raise
            selected_groups = [group for group in selected_groups if group in STATELESS_GROUPS]
            log.warning(
                "%s Only the feature groups that need no training data are computed: %s.",
                error,
                ", ".join(selected_groups),
            )

    fitted_states = {
        group: feature_options.fit_group(group, splits.train) if splits else {}
        for group in selected_groups
    }
    feature_columns = compute_feature_columns(task.cut(cascades), fitted_states)
    table = polars.DataFrame(
        {"cascade": create_id_series(cascades.ids)} | feature_columns, nan_to_null=True
    )
    if labels and splits:
        return table.with_columns(_build_label_columns(cascades.ids, splits))
    return table


def _build_label_columns(cascade_ids: Array, splits: DataSplits) -> "list[polars.Series]":
    """Return the columns `split` and `growth`, in the order of `cascade_ids`."""
    import polars

    split_names = np.full(len(cascade_ids), None)
    growth = np.full(len(cascade_ids), np.nan)
    keys = encode_ids(cascade_ids)
    order = np.argsort(keys)
    for split_name in SPLIT_NAMES:
        examples = getattr(splits, split_name)
        cascade_indices = order[find_sorted_keys(keys[order], encode_ids(examples.observed.ids))]
        split_names[cascade_indices] = split_name
        growth[cascade_indices] = examples.growth
    return [
        polars.Series("split", split_names.tolist(), dtype=polars.String),
        polars.Series("growth", growth, nan_to_null=True).cast(polars.Int64),
    ]
