"""The metrics, baselines and predictions that a finished run reports."""

import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
from pytorch_lightning.loggers import Logger, WandbLogger

from cascnet.analysis.run_report import draw_run_plots
from cascnet.inference.evaluation import evaluate_examples
from cascnet.models.base import Model
from cascnet.models.tabular.loglinear import LogLinear
from cascnet.orchestration.prepared_run import PreparedRun
from cascnet.runs.metrics import RunMetrics, create_run_metrics
from cascnet.runs.result import RunResult
from cascnet.tasks.forecast import Forecast
from cascnet.tasks.observed import Examples
from cascnet.tasks.targets import GrowthTarget
from cascnet.training.fitting import FitReport
from cascnet.utils.version import __version__

if TYPE_CHECKING:
    import polars


def evaluate_run(
    run: PreparedRun, model: Model, report: FitReport
) -> tuple[RunMetrics, "polars.DataFrame"]:
    """Return the metrics of a fitted run, and its validation and test predictions."""
    import polars

    splits = run.data.splits
    val = evaluate_examples(model, splits.val)
    test = evaluate_examples(model, splits.test)
    metrics = create_run_metrics(run.identity, "finished")
    metrics["val"] = val.metrics
    metrics["test"] = test.metrics
    if not model.task.prediction_target.is_user_level:
        _add_baselines(metrics, run, model)
    metrics["data"] = _describe_data(run)
    metrics["split"] = {
        "method": splits.method,
        **splits.sizes,
        "label_overlap": splits.label_overlap,
    }
    metrics["fit"] = report.details
    metrics["timings"] = dict(report.timings)
    metrics["versions"] = {
        "cascnet": __version__,
        "python": platform.python_version(),
        **{name: version(name) for name in ("torch", "pytorch-lightning", "numpy")},
    }
    tables = [
        evaluation.build_table().with_columns(split=polars.lit(split_name))
        for split_name, evaluation in (("val", val), ("test", test))
    ]
    return metrics, polars.concat(tables)


def log_result(result: RunResult, loggers: Sequence[Logger]) -> None:
    """Send the config and the final metrics to each logger, and the plots to wandb."""
    metrics = result.metrics
    sections = {"val": metrics["val"], "test": metrics["test"], "timings": metrics["timings"]}
    values = {
        f"{section}/{name}": value
        for section, section_values in sections.items()
        for name, value in section_values.items()
    }
    scalars = {name: value for name, value in values.items() if isinstance(value, int | float)}
    for logger in loggers:
        if isinstance(logger, WandbLogger):
            for title, plot in draw_run_plots(result).items():
                logger.log_image(title, [plot.to_rgba()])
            logger.experiment.summary.update(values)
        else:
            logger.log_metrics(scalars, step=0)
        logger.log_hyperparams(result.config)
        logger.finalize("success")


def _add_baselines(metrics: RunMetrics, run: PreparedRun, model: Model) -> None:
    """Add the test metrics of the log-linear model and, for growth, of a constant forecast."""
    splits = run.data.splits
    metrics["baselines"] = {}
    if isinstance(model.task.prediction_target, GrowthTarget):
        test_metrics = _evaluate_constant(splits.train, splits.test)
        metrics["baselines"]["constant"] = test_metrics
        metrics["val"]["msle_constant"] = _evaluate_constant(splits.train, splits.val)["msle"]
        metrics["test"]["msle_constant"] = test_metrics["msle"]
    baseline = LogLinear().initialize(run.datamodule)
    metrics["baselines"]["loglinear"] = evaluate_examples(baseline, splits.test).metrics


def _evaluate_constant(train: Examples, examples: Examples) -> dict[str, Any]:
    forecast = Forecast.from_log_growth(np.full(len(examples), train.log_growth.mean()))
    return GrowthTarget.compute_metrics(forecast, examples)


def _describe_data(run: PreparedRun) -> dict[str, Any]:
    cascades = run.data.cascades
    assert run.data.selection is not None
    return {
        "fingerprint": cascades.fingerprint,
        "simulated": cascades.simulated,
        "repairs": cascades.repairs,
        "item_columns": [] if "items" in run.unread_inputs else list(cascades.item_names),
        "unread_inputs": run.unread_inputs,
        "graph": cascades.graph.origin if cascades.graph else None,
        "filters": run.data.selection.counts,
    }
