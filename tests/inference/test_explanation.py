"""The tables of embeddings and explanations, and the method of leaving events out."""

import numpy as np
import polars as pl
import pytest

import cascnet
from cascnet.inference import leave_out
from cascnet.tasks.forecast import Forecast
from tests.helpers import (
    create_observed_trees,
    fit_on_splits,
    generate_random_tree,
    get_root_path,
    read_rows,
    split_cascades,
)


class SquaredSize(cascnet.Model):
    """A model whose growth is the square of the observed size."""

    supports_counts = True

    def learn(self, train, val):
        pass

    def forecast(self, observed):
        return Forecast.from_growth(observed.size.astype(float) ** 2)


def compute_log_growth(size):
    return np.log2(1 + np.square(size))


@pytest.fixture(scope="module")
def splits(simulated):
    return split_cascades(simulated.take(np.arange(100)))


@pytest.fixture(scope="module")
def model(splits):
    return fit_on_splits("SquaredSize", splits)


@pytest.fixture(scope="module")
def cascades():
    return read_rows(
        "cascade time user",
        *[("a", 0, "ann"), ("a", 1.5, "bob"), ("a", 60, None), ("a", 5000, "late")],
        ("b", 10, "ann"),
        *[("c", second, "cy") for second in range(65)],
        ("open", 9000, "ann"),
        end=10_000,
    )


def test_leave_out_matches_hand_arithmetic(model, cascades):
    table = model.explain_forecast(cascades, ids="a")
    assert table["source"].to_list() == ["event 1 (1.5 s, user bob)", "event 2 (60 s)"]
    assert table.select("event", "delay", "user").rows() == [(1, 1.5, "bob"), (2, 60, None)]
    np.testing.assert_allclose(table["contribution"], np.log2(10 / 5))
    summary = table.select("baseline", "forecast", "scale", "method", "is_additive").row(0)
    assert summary == (1, pytest.approx(np.log2(10)), "log2(1 + growth)", "leave_out", False)


def test_lone_root_and_missing_forecast_have_one_row(model, cascades):
    table = model.explain_forecast(cascades, ids=["open", "b"])
    rows = table.select("cascade", "source", "contribution", "forecast", "is_additive").rows()
    assert rows == [("b", "root", 0, 1, True), ("open", None, None, None, None)]
    assert model.explain_forecast(cascades, ids=["open"]).equals(table[1:])
    assert model.explain_forecast(cascades, ids=[]).schema == table.schema


def test_large_cascade_is_divided_into_ranges(model, cascades):
    table = model.explain_forecast(cascades, ids=["c"])
    assert len(table) == leave_out.MAX_RANGE_COUNT
    assert table["source"][-1] == "events 63-64 (63-64 s)"
    assert table["event"].is_null().all()
    expected = compute_log_growth(65) - compute_log_growth(63)
    np.testing.assert_allclose(table["contribution"], expected)


def test_result_is_independent_of_chunk_size(model, cascades, monkeypatch):
    expected = model.explain_forecast(cascades)
    monkeypatch.setattr(leave_out, "EVENT_CHUNK_SIZE", 70)
    assert model.explain_forecast(cascades).equals(expected)


def test_intervals_of_count_table_are_left_out(model):
    counts = read_rows(
        "cascade time count",
        *[(1, 600, 4), (1, 3600, 3 * 10**9), (1, 7200, 9), (2, 3600, 2)],
    )
    table = model.explain_forecast(counts)
    sources = ["interval 0 (0-600 s)", "interval 1 (600-3600 s)", "interval 0 (0-3600 s)"]
    assert table["source"].to_list() == sources
    sizes = np.array([3e9 + 5, 3e9 + 5, 3])
    expected = compute_log_growth(sizes) - compute_log_growth(np.array([3e9 + 1, 5, 1]))
    np.testing.assert_allclose(table["contribution"], expected, atol=1e-12)
    assert table["baseline"].to_list() == [1, 1, 1]


def test_children_are_attached_to_nearest_remaining_ancestor():
    rng = np.random.default_rng(0)
    trees = [generate_random_tree(12, rng) for _ in range(3)]
    starts = np.array([1, 3, 1])
    stops = np.array([2, 8, 12])
    result = leave_out.remove_ranges(create_observed_trees(trees), starts, stops)
    expected = []
    for tree, start, stop in zip(trees, starts, stops, strict=True):
        nodes = [node for node in range(12) if not start <= node < stop]
        expected.append(-1)
        for node in nodes[1:]:
            ancestors = [index for index in get_root_path(node, tree)[:-1] if index in nodes]
            expected.append(nodes.index(ancestors[-1]))
    assert result.parent.tolist() == expected
    assert result.size.tolist() == result.lengths.tolist() == [11, 7, 1]


def test_leave_out_explains_class_probability(simulated, cascades):
    run = cascnet.train(simulated.take(np.arange(100)), "loglinear", target="size", size=20)
    table = run.model.explain_forecast(cascades, ids=["a"])
    probability, root_probability = run.model.predict(cascades)["chance_yes"][:2]
    assert table["scale"][0] == "probability of yes"
    assert table.select("forecast", "baseline").row(0) == pytest.approx(
        (probability, root_probability)
    )


def test_embedding_is_null_without_forecast(splits, cascades):
    model = fit_on_splits("loglinear", splits)
    table = model.compute_embeddings(cascades)
    assert table["embedding"].is_null().to_list() == [False, False, False, True]
    np.testing.assert_allclose(table["embedding"][:3].to_numpy()[:, 0], np.log2([3, 1, 65]), 1e-6)
    early_table = model.compute_embeddings(cascades, as_of=100)
    assert early_table["embedding"].is_null().all()
    assert early_table["embedding"].dtype == pl.Array(pl.Float32, 1)


def test_invalid_requests_raise(model, cascades, simulated):
    with pytest.raises(cascnet.CascnetError, match="no cascade 'z'"):
        model.explain_forecast(cascades, ids=["a", "z"])
    with pytest.raises(cascnet.CascnetError, match="no representation"):
        model.compute_embeddings(cascades)
    with pytest.raises(cascnet.CascnetError, match="not been fitted"):
        SquaredSize().explain_forecast(cascades)
    run = cascnet.train(simulated.take(np.arange(40)), "most_active", target="adopters")
    with pytest.raises(cascnet.CascnetError, match=r"task\.target=adopters"):
        run.model.explain_forecast(cascades)
