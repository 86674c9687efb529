"""Tables of a run's metrics."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cascnet.tasks.targets import Target


class ScoreTable(NamedTuple):
    """The header and the rows of a table."""

    header: list[str]
    rows: list[list[Any]]


def build_score_table(
    target_class: type[Target],
    metrics_by_split: Mapping[str, dict[str, Any]],
    baselines: Mapping[str, dict[str, Any]] | None = None,
) -> ScoreTable:
    """Return the summary metrics of each split, of its majority class if any, and of baselines."""
    metric_names = [
        name
        for name in target_class.summary_metrics
        if all(name in metrics for metrics in metrics_by_split.values())
    ]
    metrics_by_row = {}
    for split_name, metrics in metrics_by_split.items():
        metrics_by_row[split_name] = metrics
        if "majority" in metrics:
            metrics_by_row[f"{split_name}, majority"] = metrics | metrics["majority"]
    metrics_by_row |= baselines or {}
    rows = [
        [label, *(metrics.get(name) for name in metric_names)]
        for label, metrics in metrics_by_row.items()
    ]
    return ScoreTable(["", *metric_names], rows)


def build_confusion_table(metrics: dict[str, Any]) -> ScoreTable:
    """Return the confusion matrix, with a row for each true class."""
    pairs = zip(metrics["classes"], metrics["confusion"], strict=True)
    rows = [[name, *counts] for name, counts in pairs]
    return ScoreTable(["true \\ predicted", *metrics["classes"]], rows)
