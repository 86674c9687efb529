"""Tests of the figure class, its ticks, and the plots of runs and data sets."""

import io
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest

import cascnet
from cascnet.analysis.plots.figure import Plot
from cascnet.analysis.run_report import draw_run_plots, draw_training_plots
from cascnet.runs.result import RunResult
from cascnet.utils.errors import CascnetError

DAY = 86_400


def get_x_tick_labels(plot):
    return plot.ax.xaxis.get_major_formatter().format_ticks(plot.ax.get_xticks())


@pytest.fixture(scope="module")
def result(simulated):
    run = cascnet.train(simulated, "loglinear")
    return RunResult(run.config, run.metrics, run.predictions, [], None)


@pytest.mark.parametrize(
    ("scale", "limits", "expected_labels"),
    [
        ("log", (1, 2e6), "1 10 100 1k 10k 100k 1M"),
        ("log", (1, 1e12), "1 100 10k 1M 100M 10B 1T"),
        ("log", (15, 120), "20 50 100"),
        ("log", (11, 14), "11 11.5 12 12.5 13 13.5 14"),
        ("integer", (0.9, 2.1), "1 2"),
        ("linear", (0, 1), "0.0 0.2 0.4 0.6 0.8 1.0"),
        ("linear", (0, 3e9), "0 500M 1B 1.5B 2B 2.5B 3B"),
        ("duration", (1, 2 * DAY), "1s 1min 1h 1d"),
        ("duration", (25 * DAY, 1900 * DAY), "30d 90d 1y 2y 5y"),
        ("duration", (2 * DAY, 5 * DAY), "2d 2.5d 3d 3.5d 4d 4.5d 5d"),
    ],
)
def test_ticks_are_round_values(scale, limits, expected_labels):
    plot = Plot("")
    if scale == "log":
        plot.set_log_scale("x")
    elif scale == "integer":
        plot.set_integer_axis("x")
    elif scale == "duration":
        plot.set_duration_axis()
    plot.ax.set_xlim(limits)
    assert get_x_tick_labels(plot) == expected_labels.split()


def test_long_text_stays_inside_figure():
    plot = Plot("a long title " * 9, "a long label " * 5, subject="w" * 200)
    plot.draw_bars({f"$x^${index}" + "w" * 9: 1e-3 * index for index in range(12)})
    plot.ax.plot([0, 0.01], [0, -3], label="a line")
    plot.draw_legend("below")
    plot.to_rgba()
    content_box = plot.get_tightbbox()
    assert (content_box.min >= 0).all()
    assert (content_box.max <= plot.get_size_inches()).all()
    label_box = plot.ax.xaxis.label.get_window_extent()
    assert not label_box.overlaps(plot.ax.get_legend().get_window_extent())


def test_pdf_has_truetype_text_and_rasterized_scatter():
    settings = matplotlib.rcParams.copy()
    plot = Plot("Каскад $x^$")
    plot.draw_scatter(*np.random.default_rng(0).normal(size=(2, 20_000)))
    buffer = io.BytesIO()
    plot.savefig(buffer, format="pdf")
    content = buffer.getvalue()
    assert b"/FontFile2" in content
    assert b"/Type3" not in content
    assert b"/Subtype /Image" in content
    assert len(content) < 200_000
    assert matplotlib.rcParams.copy() == settings


def test_svg_keeps_user_text():
    name = "微博 <b> $x^$"
    root = ElementTree.fromstring(Plot("Title", name, subject=name).to_svg())
    assert list(root.itertext()).count(name) == 2


def test_run_titles_name_model_data_and_task(result):
    for plot in draw_run_plots(result).values():
        assert plot.ax.get_title("left").endswith("\nloglinear on simulated, 1h → 24h")


def test_error_by_size_uses_final_size_if_observed_size_is_constant(result):
    predictions = pl.DataFrame(
        {"observed": 5, "growth": [3, 3, 15, 15], "predicted_growth": [3.0, 7, 3, 3]}
    ).with_columns(split=pl.lit("test"))
    plot = cascnet.plots.error_by_size(replace(result, predictions=predictions))
    assert plot.ax.get_xlabel() == "final size (events, log scale)"
    # The squared log2 errors are 0 and 1 at size 8, and 4 and 4 at size 20.
    np.testing.assert_allclose(plot.ax.lines[0].get_xydata(), [[8, 0.5], [20, 4]])
    np.testing.assert_allclose(plot.ax.lines[1].get_xydata()[:2], [[8, 0], [8, 1]])


def test_learning_curves_separate_losses_from_other_values(result):
    names = ["lr-Adam", "train_loss", "train_kl", "val_msle", "val_mape", "val_n"]
    result = replace(result, curve=[{"epoch": 1} | dict.fromkeys(names, 1.0)])
    plots = draw_training_plots(result) | {"default": cascnet.plots.learning_curves(result)}
    assert {key: plot.ax.get_legend_handles_labels()[1] for key, plot in plots.items()} == {
        "default": ["train_loss", "val_msle"],
        "auxiliary_losses": ["train_kl"],
        "learning_rates": ["lr-Adam"],
    }
    with pytest.raises(CascnetError, match="Did you mean 'val_mape'"):
        cascnet.plots.learning_curves(result, "val_map")


def test_data_plots_take_count_tables():
    counts = pl.DataFrame({"cascade": [1, 1, 2], "time": [60, 120, 60], "count": [4, 5, 10**10]})
    cascades = cascnet.read(counts, time_unit="s")
    points = cascnet.plots.size_distribution(cascades).ax.lines[0].get_xydata()
    assert points.tolist() == [[10, 1], [10**10 + 1, 0.5]]
    with pytest.raises(CascnetError, match="count table"):
        cascnet.plots.structure(cascades)
