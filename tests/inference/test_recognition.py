"""A model must not be evaluated on its training cascades, nor store their users' raw IDs."""

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file

import cascnet
from cascnet import CascnetError
from tests.helpers import as_frame

EDITS = {
    "shifted_times": lambda events: events.with_columns(pl.col("time") + 1),
    "deleted_event": lambda events: events.filter(pl.int_range(pl.len()).over("cascade") != 1),
    "renamed_ids": lambda events: events.with_columns(pl.col("cascade") + 10_000),
}
EDITS["both"] = lambda events: EDITS["shifted_times"](EDITS["deleted_event"](events))


@pytest.fixture(scope="module")
def events(simulated):
    return as_frame(simulated).with_columns(
        pl.col("user").str.strip_prefix("simulated-").cast(int) + 10**9
    )


@pytest.fixture(scope="module")
def run(events, tmp_path_factory):
    options = {"split": {"method": "random"}, "trainer": {"max_epochs": 1}}
    return cascnet.train(events, "deephawkes", output=tmp_path_factory.mktemp("run"), **options)


@pytest.mark.parametrize("edit", EDITS)
def test_training_cascades_are_recognized_after_edit(events, run, edit):
    edited_events = EDITS[edit](events)
    test_count = run.metrics["test"]["n"]
    evaluated_count = cascnet.evaluate(run.directory, edited_events)["n"]
    assert test_count - 2 <= evaluated_count <= test_count + 2
    with pytest.raises(CascnetError, match="has learned from"):
        cascnet.train(edited_events, init=run.directory)


def test_unrelated_cascades_with_same_ids_are_evaluated(run):
    assert cascnet.evaluate(run.model, cascnet.simulate(700, users=4000, seed=9))["n"] == 700


@pytest.mark.parametrize(
    "model",
    [
        {"name": "cascnet", "cuts": 1},
        {"name": "gbm", "groups": ["history", "graph"]},
        {"name": "deepcas", "weighting": "global_degree", "min_user_cascades": 1},
    ],
    ids=lambda model: model["name"],
)
def test_checkpoint_holds_no_raw_user_id_and_reports_user_data(events, model, tmp_path, messages):
    trained_model = cascnet.train(events, model, trainer={"max_epochs": 1}).model
    trained_model.save(tmp_path)
    assert "hashes of their IDs" in messages.text
    for name, tensor in load_file(tmp_path / "model.safetensors").items():
        assert not np.isin(tensor, events["user"].to_numpy()).any(), name
    other_users = events.with_columns(pl.col("user") + 10**6)
    assert not trained_model.predict(events).equals(trained_model.predict(other_users))
