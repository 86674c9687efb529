"""The settings and results of a run, and the files that store them."""

import csv
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import yaml

from cascnet.runs.data_names import get_data_name
from cascnet.runs.metrics import FORMAT_VERSION, RunMetrics
from cascnet.tasks.targets import TARGET_CLASSES, Target
from cascnet.utils.errors import CascnetError
from cascnet.utils.files import write_atomically

if TYPE_CHECKING:
    import polars as pl

CONFIG_FILE = "config.yaml"
METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.parquet"
CURVE_FILE = "logs/metrics.csv"

# What release 0.1.0 did, in terms of the settings that its configs lack.
_RELEASE_SETTINGS: dict[str, dict[str, Any]] = {
    "task": {"observe_events": None},
    "split": {"purge": False, "folds": 5, "fold": 0, "label_fraction": 1.0},
    "fit": {"loss": "mse", "side_inputs": "auto"},
    "optimizer": {
        "name": "adamw",
        "betas": [0.9, 0.999],
        "eps": 1e-8,
        "momentum": 0.9,
        "nesterov": False,
    },
    "scheduler": {
        "name": "auto",
        "min_lr": 0.0,
        "warmup_fraction": 0.3,
        "factor": 0.5,
        "patience": 2,
    },
}


@dataclass(frozen=True, eq=False, repr=False)
class RunResult:
    """The settings and results of a run.

    Attributes:
        config: The resolved config.
        metrics: The content of `metrics.json`.
        predictions: The forecast table of the validation and test splits, with `split` and the
            labels.
        curve: The values that a neural model logged, by epoch.
        directory: The run directory, if the run is stored.
    """

    config: dict[str, Any]
    metrics: RunMetrics
    predictions: "pl.DataFrame"
    curve: list[dict[str, float]]
    directory: Path | None

    @classmethod
    def from_directory(cls, directory: str | os.PathLike[str]) -> Self:
        """Read a run directory. An unfinished run has a status, but no scores or predictions."""
        import polars as pl

        path = Path(directory).expanduser()
        try:
            metrics = json.loads((path / METRICS_FILE).read_bytes())
            if metrics["format_version"] > FORMAT_VERSION:
                raise ValueError("it is of a newer format. Upgrade cascnet")
            config = dict(yaml.safe_load((path / CONFIG_FILE).read_bytes()))
            for section, values in _RELEASE_SETTINGS.items():
                config[section] = values | config.get(section, {})
            predictions = pl.DataFrame()
            if metrics["status"] == "finished":
                predictions = pl.read_parquet((path / PREDICTIONS_FILE).read_bytes())
            return cls(config, metrics, predictions, _read_curve(path / CURVE_FILE), path)
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            yaml.YAMLError,
            pl.exceptions.PolarsError,
        ) as error:
            raise CascnetError(f"Cannot read the run in {path}: {error}.") from None

    def get_split_metrics(self, split_name: str) -> dict[str, Any]:
        """Return the metrics of the split "val" or "test"."""
        return {"val": self.metrics["val"], "test": self.metrics["test"]}[split_name]

    @property
    def is_finished(self) -> bool:
        """Whether the run has scores and predictions."""
        return self.metrics["status"] == "finished"

    @property
    def model_name(self) -> str:
        """The model's name, or its class name if the config refers to a file."""
        _, _, name = self.config["model"]["name"].rpartition(":")
        return name

    @property
    def data_fingerprint(self) -> str | None:
        """The digest of the run's cascades, or None if the run is unfinished."""
        return self.metrics.get("data", {}).get("fingerprint")

    @property
    def data_name(self) -> str:
        """A short name of the run's data set, such as `twitter1516` or `simulated`."""
        return get_data_name(self.config.get("data", {}), self.data_fingerprint)

    @property
    def target_class(self) -> type[Target]:
        """The type of the task's target, which declares the run's metrics."""
        return TARGET_CLASSES[self.config["task"]["target"]]

    @property
    def primary_metric(self) -> str:
        """The metric by which runs of this task are ranked."""
        return self.target_class.summary_metrics[0]

    def __repr__(self) -> str:
        if not self.is_finished:
            return f"<Run: {self.model_name}, {self.metrics['status']}>"
        metric = self.primary_metric
        return f"<Run: {self.model_name}, test {metric} {self.metrics['test'][metric]:.3f}>"


def as_run_result(run: RunResult | str | os.PathLike[str]) -> RunResult:
    """Return `run`, after reading it if it is the path of a run directory."""
    return run if isinstance(run, RunResult) else RunResult.from_directory(run)


def write_curve(directory: Path, curve: list[dict[str, float]]) -> None:
    """Replace the learning curve of a run directory, which has one row per epoch."""
    if not curve:
        return
    column_names = list(dict.fromkeys(name for row in curve for name in row))
    with (
        write_atomically(directory / CURVE_FILE) as temporary_path,
        temporary_path.open("w", newline="") as file,
    ):
        writer = csv.DictWriter(file, column_names)
        writer.writeheader()
        writer.writerows(curve)


def _read_curve(path: Path) -> list[dict[str, float]]:
    if not path.exists():
        return []
    rows = csv.DictReader(path.read_text().splitlines())
    return [{name: float(value) for name, value in row.items() if value} for row in rows]
