"""Tests of `cascnet plot`."""

from pathlib import Path

import pytest

import cascnet


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("posts.csv", "other.csv"):
        Path(name).write_text("cascade,time\n../a,0\n../a,5\nb,0\n")


def list_figures():
    return sorted(path.name for path in Path("figures").iterdir())


def test_plot_writes_figures_of_run(run_cli, simulated):
    cascnet.train(simulated, "loglinear", output="run")
    run_cli("plot", "run")
    assert list_figures() == [
        "calibration.pdf",
        "error_by_size.pdf",
        "predicted_against_actual.pdf",
    ]
    assert "run directory" in run_cli("plot", "run", "--horizon", "1h", expected_status=1).err


@pytest.mark.parametrize("file_format", ["pdf", "svg", "png"])
def test_plot_replaces_only_figures_of_same_input(run_cli, file_format):
    options = ["--plots", "size_distribution", "--save-as", file_format]
    path = Path(f"figures/size_distribution.{file_format}")
    run_cli("plot", "posts.csv", *options)
    content = path.read_bytes()
    run_cli("plot", "posts.csv", *options)
    assert "exists" in run_cli("plot", "other.csv", *options, expected_status=1).err
    assert path.read_bytes() == content


def test_cascade_id_does_not_leave_output_directory(run_cli):
    run_cli("plot", "posts.csv", "--cascades", "../a", "--save-as", "svg")
    assert list_figures() == ["tree_..%2Fa.svg"]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--format pdf,svg", "Use --save-as pdf,svg"),
        ("--save-as gif", "Choose from: pdf, png, svg"),
        ("--output a.pdf", "must be a directory"),
        ("--model run", "requires --cascades"),
    ],
)
def test_plot_rejects_invalid_options(run_cli, options, expected_message):
    assert expected_message in run_cli("plot", "posts.csv", *options.split(), expected_status=1).err
