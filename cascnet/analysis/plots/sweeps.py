"""Plots of a comparison's first metric against each swept setting."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from cascnet.analysis.pivot_table import get_pivoted_keys, get_setting_keys
from cascnet.analysis.plots.figure import COLORS, LINE_STYLES, Plot
from cascnet.analysis.problems import is_problem_key
from cascnet.analysis.run_settings import (
    Setting,
    compute_sort_key,
    format_setting,
    parse_number,
    select_independent_keys,
)
from cascnet.utils.logging import format_cell

MAX_SERIES_COUNT = 16
MAX_AXIS_LABEL_COUNT = 8
MAX_LABEL_LENGTH = 30
_MARKERS = "osD^vP<X>*"

type Record = dict[str, Any]


def draw_sweep_plots(table: pl.DataFrame) -> Iterator[Plot]:
    """Yield plots of a result of `compare`, starting with one for each swept setting.

    A setting has a plot for each combination of the other data, task and pivoted settings.
    """
    column_keys = [key for key in (*get_pivoted_keys(table), "setting") if key in table.columns]
    first_metrics = pl.col("metric").first().over(column_keys or pl.lit(0))
    records = table.filter(pl.col("metric") == first_metrics).drop_nulls("mean").to_dicts()
    keys = sorted(get_setting_keys(table), key=_get_key_priority)
    swept_keys = select_independent_keys(records, [key for key in keys if key != "data.path"])
    model_names = sorted({record["model"] for record in records})

    def draw_panels(key: str) -> Iterator[Plot]:
        other_keys = [other for other in swept_keys if other != key]
        panel_keys = [
            other
            for other in other_keys
            if other != "model" and (other in column_keys or _get_key_priority(other) < 3)
        ]
        series_keys = [other for other in other_keys if other not in panel_keys]
        # A model that lacks the option has no point on its axis.
        relevant = [r for r in records if r[key] is not None or not key.startswith("model.")]
        if len({record[key] for record in relevant}) < 2:
            relevant = records
        for panel in _group_records(relevant, [*panel_keys, "metric"]):
            if len({record[key] for record in panel}) > 1:
                yield _draw_panel(panel, key, panel_keys, series_keys, model_names)

    for plots in zip_longest(*map(draw_panels, swept_keys)):
        yield from (plot for plot in plots if plot is not None)


def _get_key_priority(key: str) -> int:
    """Order the settings so that each precedes those that it may determine."""
    if key.startswith("data.simulate."):
        return 0
    if key == "data":
        return 1
    if key.startswith("task."):
        return 2
    return {"model": 3, "variant": 4}.get(key, 5 if is_problem_key(key) else 6)


def _group_records(records: Sequence[Record], keys: Sequence[str]) -> list[list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[tuple(record[key] for key in keys)].append(record)
    return list(groups.values())


def _draw_panel(
    records: Sequence[Record],
    key: str,
    panel_keys: Sequence[str],
    series_keys: Sequence[str],
    model_names: Sequence[str],
) -> Plot:
    """Draw the means against `key`, with a series for each combination of `series_keys`."""
    first = records[0]
    metric_label = f"{first['part']} {first['metric']}"
    has_one_data_set = len({record["data"] for record in records}) == 1
    title_keys = dict.fromkeys([*(["data"] if has_one_data_set else []), *panel_keys])
    all_series = _group_records(records, series_keys)
    series = all_series[:MAX_SERIES_COUNT]
    title = f"{metric_label} by {key}"
    if len(series) < len(all_series):
        title += f" ({len(series)} of {len(all_series)} series)"
    plot = Plot(title, key, metric_label, subject=_format_label(first, list(title_keys)))

    values = sorted({record[key] for record in records}, key=lambda v: compute_sort_key(key, v))
    numbers = [parse_number(key, value) for value in values]
    is_numeric = None not in numbers and key not in ("seed", "split.seed", "split.fold")
    positions = dict(zip(values, numbers if is_numeric else range(len(values)), strict=True))
    label_keys = [] if key == "model" else ["model"]
    label_keys += [other for other in series_keys if other != "model"]
    series.sort(key=lambda points: [compute_sort_key(k, points[0][k]) for k in label_keys])
    for index, points in enumerate(series):
        points = sorted(points, key=lambda point: compute_sort_key(key, point[key]))
        offset = 0 if is_numeric else 0.5 * (index - (len(series) - 1) / 2) / len(series)
        # A model has the same color in every plot, unless it has several series.
        style_index = model_names.index(points[0]["model"]) if label_keys == ["model"] else index
        plot.ax.errorbar(
            np.array([positions[point[key]] for point in points], float) + offset,
            [point["mean"] for point in points],
            [point["std"] or np.nan for point in points],
            color=COLORS[style_index % len(COLORS)],
            marker=_MARKERS[style_index % len(_MARKERS)],
            markersize=3.5,
            linewidth=1,
            linestyle=LINE_STYLES[style_index // len(COLORS) % 4] if is_numeric else "none",
            capsize=2,
            label=", ".join(map(_truncate_text, _format_label(points[0], label_keys).split(", "))),
        )
    _set_axis(plot, positions, is_numeric)
    if label_keys:
        plot.draw_legend("below")
    return plot


def _set_axis(plot: Plot, positions: dict[Setting, Any], is_numeric: bool) -> None:
    ticks = np.array(list(positions.values()), float)
    labels = [_truncate_text(format_setting(value)) for value in positions]
    if not is_numeric:
        plot.ax.set_xlim(-0.5, len(ticks) - 0.5)
    elif _is_log_spaced(ticks):
        plot.set_log_scale("x")
    stride = 1 + (len(ticks) - 1) // MAX_AXIS_LABEL_COUNT if is_numeric else 1
    is_crowded = max(map(len, labels)) * len(ticks[::stride]) > 45
    rotation: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
    plot.ax.set_xticks(ticks[::stride], labels[::stride], parse_math=False, **rotation)


def _is_log_spaced(values: Any) -> bool:
    """Return whether sorted `values` are spaced more evenly on a logarithmic axis."""
    if len(values) < 3 or values[0] <= 0:
        return False
    gaps = np.diff(values)
    log_gaps = np.diff(np.log(values))
    return bool(log_gaps.min() / log_gaps.sum() > gaps.min() / gaps.sum())


def _format_label(record: Record, keys: Sequence[str]) -> str:
    parts = (
        str(record[key])
        if key in ("data", "model", "variant")
        else f"{key.rpartition('.')[2]}={format_setting(record[key])}"
        for key in keys
        if record[key] is not None
    )
    return format_cell(", ".join(parts))


def _truncate_text(text: str) -> str:
    text = format_cell(text)
    return text if len(text) <= MAX_LABEL_LENGTH else f"…{text[1 - MAX_LABEL_LENGTH :]}"
