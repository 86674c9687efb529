"""The commands `embed` and `explain`."""

import numpy as np
import polars as pl
import pytest

import cascnet
from tests.helpers import as_frame


@pytest.fixture(scope="module")
def directory(simulated, tmp_path_factory):
    directory = tmp_path_factory.mktemp("explain")
    cascades = simulated.take(np.arange(100))
    as_frame(cascades).write_parquet(directory / "events.parquet")
    cascnet.train(cascades, "pinto").model.save(directory / "growth")
    cascnet.train(cascades, "pinto", target="top").model.save(directory / "top")
    return directory


@pytest.fixture(autouse=True)
def change_directory(directory, monkeypatch):
    monkeypatch.chdir(directory)


def test_embed_writes_one_csv_column_per_dimension(run_cli):
    for name in ("embeddings.csv", "embeddings.parquet"):
        run_cli("embed", "growth", "events.parquet", "--output", name)
    expected = cascnet.load("growth").compute_embeddings("events.parquet")
    assert pl.read_parquet("embeddings.parquet").equals(expected)
    table = pl.read_csv("embeddings.csv")
    assert table.columns == ["cascade", *(f"embedding_{index}" for index in range(6))]
    vectors = table.drop("cascade").drop_nulls()
    np.testing.assert_allclose(vectors, expected["embedding"].drop_nulls().to_numpy(), rtol=1e-6)


@pytest.mark.parametrize(("checkpoint", "is_additive"), [("growth", True), ("top", False)])
def test_explain_reports_additivity(run_cli, messages, checkpoint, is_additive):
    ids = cascnet.load(checkpoint).predict("events.parquet").top_k(2, by="observed")["cascade"]
    result = run_cli("explain", checkpoint, "events.parquet", "--cascades", f"{ids[0]},{ids[1]}")
    table = pl.read_csv(result.out.encode())
    assert set(table["cascade"]) == set(ids)
    assert table["is_additive"].all() == is_additive
    assert ("do not add up" in messages.text) != is_additive
