"""Score tables for the terminal."""

from typing import Any

from cascnet.analysis.scores import build_confusion_table, build_score_table
from cascnet.cli.tables import print_table
from cascnet.tasks.targets import Target


def print_scores(
    target_class: type[Target],
    metrics_by_split: dict[str, dict[str, Any]],
    title: str,
    baselines: dict[str, Any] | None = None,
) -> None:
    """Print the main metrics of each split, and the last split's confusion matrix if it has one."""
    print_table(*build_score_table(target_class, metrics_by_split, baselines), title)
    last_metrics = list(metrics_by_split.values())[-1]
    if "confusion" in last_metrics:
        print()
        print_table(*build_confusion_table(last_metrics))
