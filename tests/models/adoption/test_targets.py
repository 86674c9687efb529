"""Tests of adoption models on each user-level target, from a file to predictions."""

import json

import polars as pl
import pytest

import cascnet
from cascnet.cli.main import main

# The adoptions after each root, as USER,TIME. The last three cascades are the test split.
ADOPTION_SEQUENCES = ["a,0 b,1 c,2"] * 17 + ["a,0 c,1 a,2 x,3 b,9000"] * 3
UNPURGED = {"split": {"purge": False}}  # All cascades are active at the same time.


@pytest.fixture
def sequence_path(tmp_path):
    lines = [f"r{i},{i - 50} {sequence}" for i, sequence in enumerate(ADOPTION_SEQUENCES)]
    path = tmp_path / "sequences.txt"
    path.write_text("\n".join(lines))
    return path


def test_next_user_skips_repeated_users_and_counts_unknown_users_as_misses(sequence_path):
    run = cascnet.train(sequence_path, "cooccurrence", **UNPURGED)
    assert run.predictions.filter(cascade=20)["rank"].to_list() == [3, 2, None, 1]
    assert run.metrics["test"]["hits@1"] == 0.25
    assert run.metrics["test"]["map@10"] == pytest.approx((1 / 3 + 1 / 2 + 1) / 4)
    assert run.metrics["fit"]["graph"] == {"origin": "derived", "users": 17, "edges": 16}


def test_adopters_are_counted_between_window_and_horizon(sequence_path):
    run = cascnet.train(
        sequence_path, "most_active", target="adopters", observe=20, horizon=1000, **UNPURGED
    )
    row = run.predictions.filter(cascade=20).row(0, named=True)
    assert (row["growth"], row["adopters"], row["candidates"]) == (4, 3, 18)
    assert row["hits"] == 2


def test_community_growth_uses_provided_communities(sequence_path, tmp_path):
    (tmp_path / "communities.csv").write_text("User;Community\na;left\nb;right\nc;right\n")
    cascades = cascnet.read(sequence_path, communities=tmp_path / "communities.csv")
    run = cascnet.train(cascades, target="community_growth", observe=20, horizon=1000, **UNPURGED)
    rows = run.predictions.filter(cascade=20).select("community", "observed", "growth").rows()
    assert rows == [("left", 0, 2), ("right", 0, 1), ("(other)", 1, 1)]
    (tmp_path / "communities.csv").write_text("user,community\na,left\na,right\n")
    with pytest.raises(cascnet.CascnetError, match=r"line 2.*more than one community"):
        cascnet.read(sequence_path, communities=tmp_path / "communities.csv")


def test_train_compare_and_predict_commands_support_next_user(sequence_path, tmp_path, capsys):
    output_directory = tmp_path / "runs"
    overrides = [
        "model=cooccurrence,most_influenced",
        "task=next_user",
        "split.purge=false",
        f"data.path={sequence_path}",
        f"output={output_directory}",
    ]
    assert not main(["train", "-m", *overrides])
    capsys.readouterr()
    assert not main(["compare", str(output_directory), "--json"])
    assert '"hits@10"' in json.dumps(json.loads(capsys.readouterr().out))
    (tmp_path / "new.csv").write_text("cascade,time,user\n007,5,a\n")
    arguments = [f"{output_directory}/model=cooccurrence", f"{tmp_path}/new.csv", "--top", "2"]
    assert not main(["predict", *arguments])
    table = pl.read_csv(capsys.readouterr().out.encode(), infer_schema=False)
    assert table.select("cascade", "rank", "user").rows() == [("007", "1", "b"), ("007", "2", "c")]


def test_unsupported_target_error_lists_compatible_models(sequence_path):
    with pytest.raises(cascnet.CascnetError, match=r"Models that do: cooccurrence, forest"):
        cascnet.train(sequence_path, "ridge", target="next_user")


def test_predict_with_different_graph_raises(sequence_path, tmp_path):
    (tmp_path / "graph.csv").write_text("follower,followee\na,b\n")
    model = cascnet.train(sequence_path, "most_active", **UNPURGED).model
    cascades = cascnet.read(sequence_path, graph=tmp_path / "graph.csv")
    with pytest.raises(cascnet.CascnetError, match="keeps the graph"):
        model.predict(cascades)
