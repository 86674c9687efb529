"""Every command, run in-process on simulated cascades."""

import io
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

from cascnet.models import registry
from tests.helpers import as_frame

EVENTS_FILE = "my données (v=2), [a] ${b}.csv"


@pytest.fixture(autouse=True)
def write_events_file(tmp_path, monkeypatch, simulated):
    monkeypatch.chdir(tmp_path)
    as_frame(simulated).write_csv(EVENTS_FILE)


def read_metrics(directory):
    return json.loads((Path(directory) / "metrics.json").read_text())


def test_checkpoint_evaluates_and_predicts_without_training_data(run_cli):
    captured = run_cli("train", f"data.path={EVENTS_FILE}", "trainer.max_epochs=2", "output=run")
    assert f"{read_metrics('run')['test']['msle']:.3f}" in captured.out
    assert not any(fragment in captured.err for fragment in ("GPU available", "Tip", "Warning"))

    scores = json.loads(run_cli("evaluate", "run", EVENTS_FILE, "--json").out)
    assert scores["msle"] == read_metrics("run")["test"]["msle"]

    expected = pl.read_parquet("run/predictions.parquet").filter(split="test")
    is_observed = pl.col("time") - pl.col("time").min().over("cascade") < 3600
    new_events = (
        pl.read_csv(EVENTS_FILE, glob=False).filter(is_observed).join(expected, "cascade", "semi")
    )
    new_events.rename({"cascade": "post"}).write_csv("new.csv")
    Path(EVENTS_FILE).unlink()
    options = "--column", "cascade=post", "--end", "2030-01-01", "--device", "cpu"
    captured = run_cli("predict", "run", "new.csv", *options)
    columns = ["cascade", "observed", "predicted_growth"]
    assert_frame_equal(
        pl.read_csv(io.StringIO(captured.out))[columns], expected[columns], rel_tol=1e-4
    )


def test_process_flushes_output_and_returns_exit_status(simulated):
    def run_process(*arguments):
        command = [sys.executable, "-m", "cascnet", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    process_result = run_process("predict", "cascnet-base", EVENTS_FILE)
    assert (process_result.returncode, len(process_result.stdout.splitlines())) == (
        0,
        1 + len(simulated),
    )
    assert process_result.stderr.splitlines()[-1].startswith("Forecast:")
    assert run_process("inspect", "absent.csv").returncode == 1


def test_stored_config_reproduces_run(run_cli):
    run_cli(
        "train", f"data.path={EVENTS_FILE}", "model=loglinear", "task.observe=30min", "output=a"
    )
    run_cli("train", "--config", "a/config.yaml", "output=b")
    assert read_metrics("b")["identity"] == read_metrics("a")["identity"]


def test_default_data_is_labelled_as_simulated(run_cli):
    captured = run_cli("train", "model=loglinear", "data.simulate.cascades=100")
    assert "on simulated data" in captured.out
    (directory,) = Path("runs").iterdir()
    assert read_metrics(directory)["split"]["test"] == 15


def test_sweep_writes_directory_per_job_and_continues_after_failure(run_cli):
    sweep = ["-m", "model=loglinear", f"data.path={EVENTS_FILE}", "task.min_observed=99999,1,2"]
    assert "1 of 3 jobs failed" in run_cli("train", *sweep, "output=s", expected_status=1).err
    statuses = [read_metrics(f"s/task.min_observed={n}")["status"] for n in (99999, 1, 2)]
    assert statuses == ["failed", "finished", "finished"]
    assert "No cascade is left" in read_metrics("s/task.min_observed=99999")["error"]
    assert (
        run_cli("train", *sweep, "output=s", expected_status=1).err.count("already holds this run")
        == 2
    )
    assert "differ in their task (min_observed)" in run_cli("compare", "s", expected_status=1).err
    assert len(json.loads(run_cli("compare", "s", "--separately", "--json").out)) == 2


def test_presets_variants_and_overrides_combine(run_cli):
    arguments = ["experiment=deephawkes_ablations", "data=hepph", "task.horizon=4y", "fit.lr=1e-2"]
    configs = list(yaml.safe_load_all(run_cli("train", "--show", *arguments).out))
    assert [config["model"]["head"] for config in configs[:2]] == [[32, 16], []]
    assert {(c["task"]["observe"], c["task"]["horizon"], c["fit"]["lr"]) for c in configs} == {
        ("730d", "1461d", 0.01)
    }


def test_inspect_counts_cascades_events_and_users(run_cli, simulated):
    summary = json.loads(run_cli("inspect", EVENTS_FILE, "--json").out)
    assert (summary["cascades"], summary["events"]) == (700, len(simulated.delay))
    assert summary["users"] == len(simulated.text_users)
    assert f"{len(simulated.delay):,}" in run_cli("inspect", EVENTS_FILE).out


def test_list_prints_group_options(run_cli):
    assert {"deephawkes", "loglinear", "weibo_ced"} <= set(run_cli("list").out.split())


def test_predict_escapes_csv_formula_and_rejects_input_as_output(run_cli):
    run_cli("train", "model=loglinear", f"data.path={EVENTS_FILE}", "output=run")
    Path("new.csv").write_text("cascade,time\n=1+1,0\n007,0\n")
    run_cli("predict", "run", "new.csv", "--output", "out.csv")
    run_cli("predict", "run", "new.csv", "--output", "out.parquet")
    assert pl.read_csv("out.csv")["cascade"].to_list() == ["007", "'=1+1"]
    assert pl.read_parquet("out.parquet")["cascade"].to_list() == ["007", "=1+1"]
    assert (
        "is the input"
        in run_cli("predict", "run", "new.csv", "-o", "./new.csv", expected_status=1).err
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train model=deephawks", "Did you mean 'deephawkes'?"),
        ("train model.hiden_size=3", "Did you mean 'hidden_size'?"),
        ("train +model.dropout=lots", "model.dropout must be a number"),
        ("train tasks.observe=1h", "Did you mean 'task'?"),
        ("train task.observe=soon", "task.observe must be 0, or a duration"),
        ("train fit=3", "fit must be a mapping"),
        ("train fit.lr=-1", "fit.lr must be a number above 0"),
        ("train trainer.max_epoch=3", "Did you mean 'max_epochs'?"),
        ("train trainer.max_epochs=many", "trainer.max_epochs must be a whole number"),
        ("train trainer.max_time=soon", "Lightning refuses"),
        ("train trainer.devices=[99]", "Lightning refuses"),
        ("train data.paht=x", "Did you mean 'path'?"),
        ("train data.path=absent.csv", "There is no file absent.csv"),
        ("train data.time_unit=ms", "give data.path"),
        ("train split.file=absent.csv", "There is no file absent.csv"),
        ("train seed=0,1", "add -m"),
        ("train seed=[", "Cannot parse"),
        ("train events.csv", "Expected KEY=VALUE"),
        ("evaluate nowhere x.csv", "There is no checkpoint at nowhere"),
        ("evaluate nowhere x.csv --device tpu", "Unknown device"),
        ("inspect absent*.csv", "absent"),
        ("inspect x.csv --timezone Mars", "must be a time zone"),
    ],
)
def test_invalid_arguments_exit_with_error_message(run_cli, arguments, message):
    assert message in run_cli(*arguments.split(), expected_status=1).err.splitlines()[-1]
    assert not Path("runs").exists()


def test_missing_gensim_fails_only_options_that_require_it(run_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    items = (
        pl.read_csv(EVENTS_FILE, glob=False).select("cascade", text=pl.lit("cats purr")).unique()
    )
    items.write_csv("items.csv")
    deepcas = "train", "model=deepcas", f"data.path={EVENTS_FILE}", "trainer.max_epochs=1"
    features = "features", EVENTS_FILE, "--items", "items.csv"
    run_cli(*deepcas)
    assert "content.tfidf_cats" in run_cli(*features).out
    for arguments in ((*deepcas, "model.pretrain=true"), (*features, "--topics", "2")):
        assert "scripts/install-gensim" in run_cli(*arguments, expected_status=1).err


def test_features_are_exported_for_every_cascade(run_cli, simulated):
    run_cli(
        "features",
        EVENTS_FILE,
        "--observe",
        "30min",
        "--groups",
        "temporal,structure",
        "-o",
        "f.csv",
    )
    table = pl.read_csv("f.csv")
    assert table["temporal.size"].to_list() == simulated.count_before(1800).tolist()
    assert {name.partition(".")[0] for name in table.columns} == {
        "cascade",
        "temporal",
        "structure",
    }


def test_classification_scores_include_majority_baseline(run_cli):
    captured = run_cli(
        "train", "model=ridge", "task=doubling", f"data.path={EVENTS_FILE}", "output=run"
    )
    assert "test, majority" in captured.out
    assert (
        f"{read_metrics('run')['test']['auc']:.3f}" in run_cli("evaluate", "run", EVENTS_FILE).out
    )
    table = pl.read_csv(io.StringIO(run_cli("predict", "run", EVENTS_FILE).out))
    assert (table["predicted_class"] == "yes").equals(table["chance_yes"] > 0.5)


def test_predictability_and_inspect_write_reports(run_cli):
    simulation_options = ["--users", "3000", "--items", "50", "--runs", "5", "--r0", "0.2"]
    run_cli(
        "predictability",
        "ceiling",
        *simulation_options,
        "--report",
        "ceiling.html",
        "-o",
        "ceiling.csv",
    )
    assert pl.read_csv("ceiling.csv")["error"].to_list() == [0] * 5 + [0.1, 0.2, 0.3, 0.5]
    captured = run_cli(
        "predictability", "ladder", EVENTS_FILE, "--model", "ridge", "--report", "ladder.html"
    )
    assert "past success" in captured.out
    run_cli("inspect", EVENTS_FILE, "--report", "data.html")
    image_counts = [
        Path(f"{name}.html").read_text().count("<img") for name in ("ceiling", "ladder", "data")
    ]
    assert image_counts == [2, 1, 5]


def test_compare_prints_every_format(run_cli):
    models = ["model=loglinear", "model.form=free,szabo_huberman", "seed=0,1"]
    run_cli("train", "-m", *models, f"data.path={EVENTS_FILE}", "output=s")
    base = ["compare", "s", "--baseline", "model.form=szabo_huberman"]
    rows = json.loads(run_cli(*base, "--json").out)
    assert pl.read_csv(io.StringIO(run_cli(*base, "--csv").out))["mean"][0] == rows[0]["mean"]
    assert f"{rows[0]['low']:+.3f}" in run_cli(*base).out
    assert r"| loglinear model.form=szabo\_huberman |" in run_cli(*base, "--markdown").out
    assert r"szabo\_huberman & " in run_cli(*base, "--latex").out


def test_search_resumes_and_tests_only_best_trial(run_cli):
    space = ["model=ridge", "model.groups=[temporal]", "model.penalty=tag(log,interval(0.1,1e6))"]
    for trial_count in ("3", "4"):
        run_cli("search", *space, f"data.path={EVENTS_FILE}", "--trials", trial_count, "output=s")
    trial_results = json.loads(Path("s/trials.json").read_text())
    best_identity = min(trial_results, key=lambda identity: trial_results[identity]["score"])
    assert len(trial_results) == 4
    assert (
        read_metrics(f"s/ridge-{best_identity[:8]}")["val"]["msle"]
        == trial_results[best_identity]["score"]
    )
    assert "Sweep over seed" in run_cli("search", "seed=0,1", expected_status=1).err


def test_documented_custom_model_trains_and_predicts(run_cli, simulated, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
    code, commands = (
        manual.split(f"```{language}\n")[1].split("```")[0] for language in ("python", "sh")
    )
    Path("tree_net.py").write_text(code)
    as_frame(simulated).write_csv("events.csv")
    train, predict = (line.split()[1:] for line in commands.splitlines())
    run_cli(*train)
    assert read_metrics("runs/tree")["test"]["r2"] > 0.5
    table = pl.read_csv(io.StringIO(run_cli(*predict, "--report", "forecasts.html").out))
    assert table["predicted_growth"].n_unique() > 20
    assert Path("forecasts.html").read_text().count("<img") == 8

    monkeypatch.setattr(registry, "_custom_classes", {})
    assert "--code" in run_cli(*predict[:3], expected_status=1).err
    Path("tree_net.py").write_text(code.replace("tanh", "relu"))
    assert "other settings" in run_cli(*train, expected_status=1).err
