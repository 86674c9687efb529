"""Tests of pivoted comparisons, on runs whose errors are set by hand."""

import shutil
import subprocess
import sys
from copy import deepcopy

import numpy as np
import polars as pl
import pytest

import cascnet
from cascnet import CascnetError
from cascnet.analysis.comparison_formats import format_comparison
from cascnet.analysis.plots.sweeps import draw_sweep_plots
from cascnet.analysis.run_settings import assign_data_names
from cascnet.runs.result import RunResult
from cascnet.tasks.splits import SplitConfig
from cascnet.tasks.task import Task
from cascnet.utils.config import set_nested_value

CASCADE_COUNT = 40
KFOLD = {"split.method": "kfold", "split.folds": 2}
BASE_CONFIG = {
    "data": {"path": "/sets/posts/events.csv"},
    "task": Task().as_dict(),
    "split": SplitConfig().as_dict(),
    "seed": 0,
}


def create_run(model, error, settings=None, *, ids=range(CASCADE_COUNT), status="finished"):
    """Return a run whose forecast of each cascade is `error` too high in log2."""
    config = deepcopy(BASE_CONFIG) | {"model": {"name": model}}
    for key, value in (settings or {}).items():
        set_nested_value(config, key, value)
    if status != "finished":
        return RunResult(config, {"status": status}, pl.DataFrame(), [], None)
    errors = np.broadcast_to(error, len(ids)).astype(float)
    predictions = pl.DataFrame(
        {"cascade": list(ids), "predicted_growth": 2 ** (3 + errors) - 1}
    ).with_columns(observed=5, growth=7, split=pl.lit("test"))
    scores = {"msle": float(np.mean(errors**2)), "spearman": float(errors[0]), "n": len(ids)}
    split = config["split"]
    metrics = {
        "status": status,
        "val": scores,
        "test": scores,
        "data": {"fingerprint": config.pop("fingerprint", config["data"].get("path"))},
        "split": {"method": split["method"] or "time", "train": 90 + split["purge"], "val": 9},
        "timings": {"total_seconds": 1.0},
    }
    return RunResult(config, metrics, predictions, [], None)


@pytest.fixture
def window_table():
    noisy_errors = np.resize([0, 1.5], CASCADE_COUNT)
    runs = [
        create_run("a", 1),
        create_run("a", 1, {"seed": 1}),
        create_run("b_2", noisy_errors),
        create_run("c", 2),
        create_run("a", 3, {"task.observe": "30min"}),
        create_run("b_2", 0, {"task.observe": "30min"}, status="failed"),
    ]
    return cascnet.compare(runs, metric="msle,spearman", columns="task.observe")


def test_columns_are_sorted_by_duration_and_ranked_separately(window_table):
    table = window_table.filter(metric="msle")
    assert table.select("task.observe", "model", "mean", "best", "tied").rows() == [
        ("30min", "a", 9, True, False),
        ("30min", "b_2", None, False, None),
        ("1h", "a", 1, True, False),
        ("1h", "b_2", 1.125, False, True),
        ("1h", "c", 4, False, False),
    ]
    assert window_table.filter(metric="spearman", best=True)["name"].to_list() == ["a", "c"]


def test_markdown_marks_best_tied_failed_and_missing_cells(window_table):
    lines = format_comparison(window_table.filter(metric="msle"), "markdown").splitlines()
    assert lines[0] == "| runs | observe=30min / msle | observe=1h / msle |"
    assert lines[2:5] == [
        "| a | **9.000** | **1.000 ± 0.000** |",
        r"| b\_2 | failed | 1.125† |",
        "| c | - | 4.000 |",
    ]
    assert "†: tied with the best" in lines[-1]


def test_latex_spans_columns_and_compiles(window_table, tmp_path):
    table = window_table.with_columns(pl.col("name").replace("c", r"[\input{x}] 5% & #^~$"))
    latex = format_comparison(table, "latex")
    assert r"\multicolumn{2}{c}{observe=30min}" in latex
    assert r"\cmidrule(lr){2-3} \cmidrule(lr){4-5}" in latex
    assert r"\textbf{9.000}" in latex
    if shutil.which("pdflatex"):
        preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        (tmp_path / "paper.tex").write_text(preamble + latex + r"\end{document}")
        subprocess.run(["pdflatex", "-interaction=batchmode", "paper"], cwd=tmp_path, check=True)


def test_different_test_sets_name_the_missing_column():
    runs = [create_run("a", 1), create_run("a", 1, {"split.train": 0.5}, ids=range(9))]
    with pytest.raises(CascnetError, match=r"--columns data,split\.train,"):
        cascnet.compare(runs, columns="data")
    assert cascnet.compare(runs, separately=True)["setting"].to_list() == [
        "split.train=0.7",
        "split.train=0.5",
    ]
    with pytest.raises(CascnetError, match=r"task\.observe"):
        cascnet.compare(runs, columns="task.obsreve")


def test_training_sets_distinguish_rows_that_are_paired_by_cascade():
    errors = np.linspace(0, 2, CASCADE_COUNT)
    reversed_ids = range(CASCADE_COUNT)[::-1]
    runs = [
        create_run("a", errors),
        create_run("a", 3, {"split.label_fraction": 0.1}),
        create_run("a", errors[::-1], {"data.path": "/sets/more.csv"}, ids=reversed_ids),
    ]
    table = cascnet.compare(runs, baseline="a data=posts split.label_fraction=1.0")
    assert table["split.label_fraction"].to_list() == [1, 1, 0.1]
    assert table.filter(data="more").select("low", "high").row(0) == pytest.approx((0, 0))


def test_model_as_column_leaves_other_settings_as_rows():
    runs = [create_run(name, lr, {"fit.lr": lr}) for name in "ab" for lr in (1, 2)]
    table = cascnet.compare(runs, columns="model")
    assert table.select("model", "name").rows() == [
        (name, f"fit.lr={lr}") for name in "ab" for lr in (1, 2)
    ]


def test_folds_are_pooled_and_incomplete_groups_are_not_ranked():
    def create_fold(model, fold, error, seed=0):
        ids = [range(10), range(10, 40)][fold]
        return create_run(model, error, KFOLD | {"split.fold": fold, "seed": seed}, ids=ids)

    runs = [create_fold("a", 0, 2), create_fold("a", 1, 1), create_fold("a", 0, 9, seed=1)]
    runs += [create_fold("b", 0, 1), create_fold("b", 1, 2), create_fold("c", 0, 0)]
    table = cascnet.compare(runs, metric=["msle", "spearman"])
    assert table["name"].to_list() == ["a", "b", "c", "b", "a", "c"]
    assert table["mean"].to_list() == pytest.approx([70 / 40, 130 / 40, None, 1.75, 1.25, None])
    assert table["n"].to_list()[:3] == [1, 1, 0]
    assert 0 < table["low"][1] < 1.5 < table["high"][1] < 3
    assert "1 of 2 folds" in format_comparison(table)
    by_fold = cascnet.compare(runs, columns="split.fold").filter("best")
    assert by_fold.select("split.fold", "name").rows() == [(0, "c"), (1, "a")]


def test_missing_option_groups_only_with_its_disabled_value():
    runs = [
        create_run("a", 1),
        create_run("a", 1, {"data.event_columns": [], "seed": 1}),
        create_run("a", 2, {"data.event_columns": ["x"]}),
    ]
    assert cascnet.compare(runs)["n"].to_list() == [2, 1]


def test_different_data_sets_have_different_names():
    sources = [
        {"data.path": "/data/hepph/cit-HepPh.txt.gz"},
        {"data.path": "/v1/posts/events.csv"},
        {"data.path": "/v2/posts/events.csv"},
        {"data.path": "/moved.csv", "fingerprint": "/v2/posts/events.csv"},
        {"data.path": "/a/live.csv.gz", "fingerprint": "1111111"},
        {"data.path": "/a/live.csv.gz", "fingerprint": "2222222"},
        {"data": {}, "fingerprint": "abcdef01"},
        {"data": {"simulate": {"seed": 0, "users": 9}}, "fingerprint": "3"},
        {"data": {"simulate": {"seed": 1, "users": 9}}, "fingerprint": "4"},
    ]
    runs = [create_run("a", 1, source) for source in sources]
    runs.append(create_run("a", 1, {"data.path": "v1/posts/events.csv"}, status="failed"))
    assert assign_data_names(runs) == [
        *("hepph", "posts (v1)", "posts (v2)", "posts (v2)", "live-111111", "live-222222"),
        *("data-abcdef", "simulated (seed=0)", "simulated (seed=1)", "posts (v1)"),
    ]


def test_numeric_setting_has_a_line_per_model_on_a_log_axis():
    runs = [
        create_run(name, error + index, {"fit.lr": lr})
        for name, error in (("a", 0), ("b", 1))
        for index, lr in enumerate((0.001, 0.01, 0.1))
    ]
    *_, plot = draw_sweep_plots(cascnet.compare(runs))
    assert plot.ax.get_xscale() == "log"
    assert [bars.lines[0].get_ydata().tolist() for bars in plot.ax.containers] == [
        [0, 1, 4],
        [1, 4, 9],
    ]


def test_sweep_report_is_replaced_but_other_files_are_preserved(simulated, tmp_path, monkeypatch):
    def run_sweep(*windows):
        return cascnet.sweep(simulated, {"task.observe": windows}, tmp_path, model="loglinear")

    report_path = tmp_path / "report.html"
    run_sweep("1h")
    run_sweep("30min", "48min")
    assert "observe=1h" in report_path.read_text()
    assert report_path.read_text().count("<img") == 1
    report_path.write_text("mine")
    run_sweep("1h")
    assert report_path.read_text() == "mine"
    report_path.unlink()
    monkeypatch.setattr("cascnet.analysis.sweep_report.draw_sweep_plots", lambda table: 1 / 0)
    assert run_sweep("1h")["status"].to_list() == ["finished"]

    arguments = ["compare", str(tmp_path), "--columns", "task.observe", "--latex"]
    code = f"from cascnet.cli.main import main; assert not main({arguments})"
    code += "; import sys; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
