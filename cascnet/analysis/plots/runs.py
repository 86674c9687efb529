"""Plots of a run's test predictions and training. The argument `run` is a run or its directory."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np

from cascnet.analysis.plots.figure import LINE_STYLES, REFERENCE_COLOR, Plot
from cascnet.data.arrays import Array
from cascnet.runs.result import RunResult, as_run_result
from cascnet.tasks.targets import ClassTarget
from cascnet.tasks.task import Task
from cascnet.utils.errors import CascnetError, create_unknown_name_error

BIN_COUNT = 8
MAX_BAR_COUNT = 15
MAX_MARKED_EPOCH_COUNT = 30
# The ratio of the largest to the smallest logged value above which their axis is logarithmic.
MAX_LINEAR_VALUE_RATIO = 20
MARKERS = "os^Dv"


def predicted_against_actual(run: Any) -> Plot:
    """Plot the predicted and the actual growth of each test cascade."""
    record = as_run_result(run)
    predicted, actual = 1 + _get_test_growth(record)
    plot = _create_growth_plot("Predicted against actual growth", record, predicted, actual)
    plot.draw_scatter(predicted, actual)
    return plot


def error_by_size(run: Any) -> Plot:
    """Plot the run's main metric, with its standard error, in quantile bins of the observed size.

    If the observed size is constant, as with `task.observe_events`, the final size replaces it.
    """
    record = as_run_result(run)
    predictions = _get_test_predictions(record)
    metric = record.primary_metric
    terms = record.target_class.compute_terms(predictions)[metric].astype(float)
    sizes = predictions["observed"]
    size_name = "observed size"
    if sizes.n_unique() == 1 and "growth" in predictions.columns:
        sizes = sizes + predictions["growth"]
        size_name = "final size"
    valid_mask = ~np.isnan(terms)
    log_sizes = np.log(sizes.to_numpy().clip(min=1))
    mean_log_sizes, scores, errors = _compute_bin_means(log_sizes[valid_mask], terms[valid_mask])

    plot = _create_plot(
        f"Test {metric} by {size_name}",
        record,
        f"{size_name} (events)",
        f"{metric} ± standard error",
    )
    plot.set_log_scale("x")
    plot.set_integer_axis("x")
    _draw_means(plot, np.exp(mean_log_sizes), scores, scores - errors, scores + errors)
    plot.ax.update_datalim([(np.exp(log_sizes.mean()), 0)])
    plot.ax.set_ylim(bottom=0)
    return plot


def calibration(run: Any) -> Plot:
    """Plot the actual growth or class frequency in quantile bins of the predictions."""
    record = as_run_result(run)
    if record.target_class is ClassTarget:
        return _plot_class_calibration(record)
    return _plot_growth_calibration(record)


def learning_curves(run: Any, names: str | Sequence[str] | None = None) -> Plot:
    """Plot logged values by epoch, and mark the epoch whose weights were restored.

    Args:
        run: A run or its directory.
        names: Columns of `logs/metrics.csv`, such as "train_kl". The default is the training loss,
            the validation loss and `fit.monitor`.
    """
    record = as_run_result(run)
    logged_names = list_logged_names(record)
    # The validation loss is logged before the other validation metrics.
    loss_name = next((name for name in logged_names if name.startswith("val_")), None)
    if names is None:
        monitor = record.config["fit"].get("monitor")
        names = [
            name
            for name in dict.fromkeys(["train_loss", loss_name, monitor])
            if name in logged_names
        ]
    names = [names] if isinstance(names, str) else names
    y_label = "logged value"
    if all(name.startswith("train_") or name == loss_name for name in names):
        y_label = "loss"
    elif all(name.startswith("lr-") for name in names):
        y_label = "learning rate"

    title = "Learning rates" if y_label == "learning rate" else "Learning curves"
    plot = _create_plot(title, record, "epoch", y_label)
    marker = "." if len(record.curve) <= MAX_MARKED_EPOCH_COUNT else ""
    for name, line_style in zip(names, cycle(LINE_STYLES)):
        if name not in logged_names:
            raise create_unknown_name_error("logged value", name, logged_names)
        rows = [row for row in record.curve if name in row]
        epochs = [row["epoch"] for row in rows]
        plot.ax.plot(epochs, [row[name] for row in rows], marker + line_style, label=name)
    low, high = plot.ax.dataLim.intervaly
    if 0 < MAX_LINEAR_VALUE_RATIO * low < high:
        plot.set_log_scale("y")
    if best_epoch := record.metrics.get("fit", {}).get("best_epoch"):
        plot.ax.axvline(
            best_epoch, color=REFERENCE_COLOR, linewidth=0.8, zorder=0, label="best epoch"
        )
    plot.set_integer_axis("x")
    plot.draw_legend("below")
    return plot


def learned(run: Any) -> dict[str, Plot]:
    """Plot the time decay, attention or importances that the model reports, keyed by title."""
    record = _require_finished_run(as_run_result(run))
    fit_report = record.metrics["fit"]
    figures = {}
    for subject, importances in fit_report.get("importance", {}).items():
        title = f"Importance of {subject}"
        suffix = f" (top {MAX_BAR_COUNT})" if len(importances) > MAX_BAR_COUNT else ""
        plot = _create_plot(title + suffix, record, "increase in validation loss when permuted")
        plot.draw_bars(dict(islice(importances.items(), MAX_BAR_COUNT)))
        figures[title] = plot
    for title, profile in fit_report.get("learned", {}).items():
        plot = _create_plot(title, record, profile["x"], profile["y"])
        plot.ax.bar(1 + np.arange(len(profile["values"])), profile["values"], 0.7)
        plot.ax.set_xlim(0.5, len(profile["values"]) + 0.5)
        plot.set_integer_axis("x")
        figures[title] = plot
    return figures


def list_logged_names(record: RunResult) -> list[str]:
    """Return the names of the values in the learning curve, in the order of logging."""
    names = dict.fromkeys(name for row in record.curve for name in row)
    return [name for name in names if name not in ("epoch", "step")]


def _create_plot(title: str, record: RunResult, x_label: str, y_label: str = "") -> Plot:
    """Create a plot whose title names the model, the data and the task of a run."""
    task = Task(**record.config["task"])
    task_name = str(task).replace("->", "→")
    if task.target not in ("growth", task_name):
        task_name = f"{task.target}, {task_name}"
    subject = f"{record.model_name} on {record.data_name}, {task_name}"
    return Plot(title, x_label, y_label, subject=subject)


def _create_growth_plot(title: str, record: RunResult, *values: Array) -> Plot:
    """Create a plot of actual against predicted growth, whose axes both cover `values`."""
    plot = _create_plot(title, record, "1 + predicted growth", "1 + actual growth")
    plot.set_log_scale("x", "y")
    _draw_identity_line(plot, np.concatenate(values))
    return plot


def _plot_class_calibration(record: RunResult) -> Plot:
    predictions = _get_test_predictions(record)
    class_names = record.metrics["test"]["classes"]
    if len(class_names) == 2:  # The two curves would mirror each other.
        class_names = class_names[1:]

    plot = _create_plot("Calibration", record, "predicted probability", "actual frequency")
    for name, marker in zip(class_names, cycle(MARKERS)):
        probabilities = predictions[f"chance_{name}"].to_numpy()
        class_mask = (predictions["class"] == name).to_numpy()
        mean_probabilities, frequencies, _ = _compute_bin_means(probabilities, class_mask)
        plot.ax.plot(
            mean_probabilities, frequencies, f"{marker}-", markersize=3.5, label=f"class {name}"
        )
    _draw_identity_line(plot, np.array([0, 1]))
    plot.draw_legend("below")
    return plot


def _plot_growth_calibration(record: RunResult) -> Plot:
    log_predicted, log_actual, errors = _compute_bin_means(*np.log1p(_get_test_growth(record)))
    predicted = np.exp(log_predicted)
    actual, low, high = np.exp([log_actual, log_actual - errors, log_actual + errors])
    title = "Calibration (geometric means ± standard error)"
    plot = _create_growth_plot(title, record, predicted, low, high)
    _draw_means(plot, predicted, actual, low, high)
    return plot


def _require_finished_run(record: RunResult) -> RunResult:
    if not record.is_finished:
        raise CascnetError(
            f"The run in {record.directory} has the status {record.metrics['status']!r}, so it has "
            "no results to plot. Repeat its command to finish it."
        )
    return record


def _get_test_predictions(record: RunResult) -> Any:
    return _require_finished_run(record).predictions.filter(split="test")


def _get_test_growth(record: RunResult) -> Array:
    """Return the predicted and the actual growth, `[2, test_count]`."""
    predictions = _get_test_predictions(record)
    if "predicted_growth" not in predictions.columns:
        raise CascnetError(
            "This plot requires a run that predicts growth; got "
            f"task.target={record.config['task']['target']!r}. Use error_by_size."
        )
    return predictions.select("predicted_growth", "growth").to_numpy().T


def _compute_bin_means(x_values: Array, y_values: Array) -> tuple[Array, Array, Array]:
    """Average both arrays in quantile bins of `x_values`. Equal values share a bin.

    Returns:
        The means of x, the means of y, and the standard errors of the latter, each `[bin_count]`.
    """
    if not len(x_values):
        return x_values, y_values, y_values
    bin_edges = np.quantile(x_values, np.arange(1, BIN_COUNT) / BIN_COUNT)
    _, bin_indices = np.unique(np.searchsorted(bin_edges, x_values), return_inverse=True)
    counts = np.bincount(bin_indices)
    y_means = np.bincount(bin_indices, y_values) / counts
    squared_deviations = np.bincount(bin_indices, np.square(y_values - y_means[bin_indices]))
    errors = np.sqrt(squared_deviations / (counts - 1).clip(min=1) / counts)
    return np.bincount(bin_indices, x_values) / counts, y_means, errors


def _draw_means(plot: Plot, x_values: Array, means: Array, low: Array, high: Array) -> None:
    """Draw a line through `means`, with an error bar from `low` to `high` at each point."""
    (line,) = plot.ax.plot(x_values, means, "o-", markersize=3.5, clip_on=False)
    # One line with gaps is drawn faster than a collection of lines.
    y_values = np.column_stack([low, high, np.full(len(means), np.nan)]).ravel()
    plot.ax.plot(x_values.repeat(3), y_values, color=line.get_color(), linewidth=0.8)


def _draw_identity_line(plot: Plot, values: Array) -> None:
    """Draw the line y = x over the range of `values`."""
    limits = [values.min(), values.max()]
    plot.ax.plot(limits, limits, color=REFERENCE_COLOR, linewidth=0.8, zorder=0)
