"""The HTML report of a run."""

from typing import TYPE_CHECKING, Any

from cascnet.analysis.html_report import HtmlReport
from cascnet.analysis.scores import build_confusion_table, build_score_table
from cascnet.runs.result import RunResult, as_run_result
from cascnet.tasks.targets import AdopterTarget, ClassTarget, CommunityTarget, GrowthTarget

if TYPE_CHECKING:
    from cascnet.analysis.plots.figure import Plot

# The config sections that apply only to models trained by gradient descent.
NEURAL_CONFIG_SECTIONS = ("fit", "optimizer", "scheduler", "trainer", "callbacks")


def run_report(run: Any) -> HtmlReport:
    """Build a report of the scores, plots and configuration of a finished run or its directory.

    Returns:
        The report. Its method `save(path)` writes the HTML file.
    """
    record = as_run_result(run)
    metrics = record.metrics
    test_scores = metrics["test"]
    report = HtmlReport(f"{record.model_name} on {record.data_name}")
    report.add_paragraph(_describe_setup(record))

    report.add_heading("Scores")
    baseline_scores = {
        f"test, {name}": scores for name, scores in metrics.get("baselines", {}).items()
    }
    report.add_table(
        *build_score_table(
            record.target_class, {"val": metrics["val"], "test": test_scores}, baseline_scores
        )
    )
    if "confusion" in test_scores:
        report.add_table(*build_confusion_table(test_scores))
    if set(test_scores["statuses"]) != {"ok"}:
        report.add_table(["fit status", "test cascades"], test_scores["statuses"].items())

    report.add_heading("Test predictions and fitted parameters")
    report.add_plots(*draw_run_plots(record).values())
    if constants := metrics["fit"].get("constants"):
        report.add_table(["fitted constant", "value"], constants.items())

    report.add_heading("Configuration")
    config_rows = [
        (name, _format_config_section(section))
        for name, section in record.config.items()
        if record.curve or name not in NEURAL_CONFIG_SECTIONS
    ]
    report.add_table(["", ""], config_rows)
    return report


def draw_run_plots(record: RunResult) -> "dict[str, Plot]":
    """Draw the plots that apply to a run, keyed by the names under which they are logged."""
    from cascnet.analysis import plots

    fitted_figures = plots.learned(record)
    has_event_window = record.config["task"].get("observe_events") is not None
    has_growth = issubclass(record.target_class, GrowthTarget | AdopterTarget | CommunityTarget)
    figures = {}
    if has_growth:
        figures["predicted_against_actual"] = plots.predicted_against_actual(record)
    if has_event_window or record.predictions["observed"].n_unique() > 1:
        figures["error_by_size"] = plots.error_by_size(record)
    if has_growth or record.target_class is ClassTarget:
        figures["calibration"] = plots.calibration(record)
    if record.curve:
        figures["learning_curves"] = plots.learning_curves(record)
    return figures | fitted_figures


def draw_training_plots(record: RunResult) -> "dict[str, Plot]":
    """Draw the auxiliary losses and the learning rates, which the report omits, if any exist."""
    from cascnet.analysis.plots.runs import learning_curves, list_logged_names

    logged_names = [name for name in list_logged_names(record) if name != "train_loss"]
    figures = {}
    for key, prefix in (("auxiliary_losses", "train_"), ("learning_rates", "lr-")):
        if names := [name for name in logged_names if name.startswith(prefix)]:
            figures[key] = learning_curves(record, names)
    return figures


def _describe_setup(record: RunResult) -> str:
    """Describe the task, the split and the duration of a run in one paragraph."""
    metrics = record.metrics
    task = record.config["task"]
    split = metrics["split"]
    split_sizes = ", ".join(f"{split[name]:,} {name}" for name in ("train", "val", "test"))
    sentences = [f"Target: {task['target']}."]
    if task["target"] != "next_user":
        event_count = task.get("observe_events")
        window = f"the first {event_count} events" if event_count else task["observe"]
        sentences.append(f"Observation window: {window}. Horizon: {task['horizon']}.")
    sentences += [
        f"Split ({split['method']}): {split_sizes}.",
        f"Duration: {metrics['timings']['total_seconds']:.1f} s on {metrics['fit']['device']}.",
    ]
    return " ".join(sentences)


def _format_config_section(section: Any) -> str:
    if not isinstance(section, dict):
        return str(section)
    return ", ".join(
        f"{key}={value}" for key, value in section.items() if value not in (None, (), [], {})
    )
