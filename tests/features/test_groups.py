"""Each feature group, compared with a reference implementation or known values."""

from dataclasses import replace
from typing import get_args

import networkx as nx
import numpy as np
import polars as pl
import pytest

import cascnet
from cascnet import CascnetError, Task
from cascnet.data.user_graph import UserGraph
from cascnet.features.communities import detect_communities
from cascnet.features.groups import graph, history, structure, temporal, user
from cascnet.features.table import FEATURE_GROUPS, GroupName
from cascnet.tasks.observed import Examples
from tests.helpers import as_frame, generate_random_tree, read_rows

SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86400


def to_records(features):
    """Convert one array per feature to one dict per cascade."""
    return pl.DataFrame(features).to_dicts()


def to_user_graph(network):
    followees, followers = np.array(network.edges).T
    return UserGraph.from_edges(followees, followers, "given", np.array(network.nodes))


def compute_history_features(events, cascade_ids):
    """Fit the history group on all `events`, and return its features for `cascade_ids`."""
    task = Task("1h", "24h")
    cascades = cascnet.read(events, end="2040-01-01")
    state = history.fit_state(task.select(cascades).examples)
    observed = task.cut(cascades.take(np.isin(cascades.ids, cascade_ids)))
    return pl.DataFrame(history.compute_features(observed, state))


def test_group_registry_matches_option_values():
    assert tuple(FEATURE_GROUPS) == get_args(GroupName)


def test_structure_features_match_networkx():
    rng = np.random.default_rng(0)
    events = []
    for cascade_id, size in enumerate((1, 2, 3, 17, 60, 150)):
        parents = generate_random_tree(size, rng).tolist()
        events += [(cascade_id, index, index, parent) for index, parent in enumerate(parents)]
    cascades = read_rows("cascade time event parent_event", *events)

    records = to_records(structure.compute_features(Task().cut(cascades)))

    for tree, record in zip(cascnet.to_networkx(cascades), records, strict=True):
        depths = list(nx.single_source_shortest_path_length(tree, 0).values())
        degrees = [degree for _, degree in tree.out_degree]
        expected = {
            "depth": max(depths),
            "mean_depth": np.mean(depths),
            "breadth": max(map(len, nx.bfs_layers(tree, 0))),
            "root_degree": degrees[0],
            "largest_other_degree": max(degrees[1:], default=0),
            "degree_deviation": np.std(degrees),
            "leaves": degrees.count(0),
            "density": nx.density(tree),
            "structural_virality": nx.average_shortest_path_length(tree.to_undirected()),
        }
        assert {name: record[name] for name in expected} == pytest.approx(expected)


def test_temporal_features_match_known_values():
    noon = 19_000 * SECONDS_PER_DAY + 12 * SECONDS_PER_HOUR
    delays_and_parents = [(0, -1), (60, 0), (660, 1), (3500, 0), (3600, 0)]
    events = [
        (1, noon + delay, index, parent) for index, (delay, parent) in enumerate(delays_and_parents)
    ]
    observed = Task().cut(read_rows("cascade time event parent_event", *events))

    (record,) = to_records(temporal.compute_features(observed))

    expected = {
        "size": 4,
        "bin_1": 2,
        "bin_2": 1,
        "bin_3": 0,
        "bin_6": 1,
        "last_2pct": 0,
        "last_5pct": 1,
        "last_90pct": 2,
        "early_rate": 6,
        "late_rate": 2,
        "first_delay": 60,
        "fifth_delay": 3600,
        "median_delay": 360,
        "longest_gap": 2840,
        "last_age": 100,
        "third_last_age": 3540,
        "mean_reaction": 4160 / 3,
        "hour_of_day": 13,
    }
    assert {name: record[name] for name in expected} == pytest.approx(expected)


def test_user_features_count_distinct_users_and_followers():
    events = [(1, 0, "a", 100), (1, 5, "b", None), (1, 2000, "b", 7), (1, 9000, "c", 10**6)]
    observed = Task().cut(read_rows("cascade time user followers", *events))

    (record,) = to_records(user.compute_features(observed))

    assert record["distinct_users"] == 2
    assert record["root_followers"] == 100
    assert record["total_followers"] == 107
    assert record["late_followers"] == 7


def test_graph_features_match_networkx():
    network = nx.gnp_random_graph(80, 0.04, seed=0, directed=True)
    root_user = 3
    repeated_user = 20
    unknown_user = 999
    adopters = [root_user, repeated_user, 41, next(iter(network[root_user]))]
    event_users = [*adopters, repeated_user, unknown_user]
    events = [(1, time, user_id) for time, user_id in enumerate(event_users)]
    cascades = replace(read_rows("cascade time user", *events), graph=to_user_graph(network))
    observed = Task().cut(cascades)

    state = graph.fit_state(Examples(observed, np.zeros(1)), hop_count=3)
    (record,) = to_records(graph.compute_features(observed, state))

    layer_sizes = [len(layer) for layer in nx.bfs_layers(network, adopters)]
    pagerank = nx.pagerank(network.reverse(), tol=1e-12, max_iter=500)
    assert [record[f"frontier_{hop}"] for hop in (1, 2, 3)] == layer_sizes[1:4]
    assert record["inner_edges"] == network.subgraph(adopters).number_of_edges()
    assert record["communities"] == len(set(detect_communities(cascades.graph)[adopters]))
    assert record["root_out_degree"] == network.out_degree[root_user]
    assert record["root_in_degree"] == network.in_degree[root_user]
    assert record["root_pagerank"] == pytest.approx(len(network) * pagerank[root_user])
    assert record["known_to_graph"] == pytest.approx(5 / 6)


def test_communities_match_networkx_modularity_and_are_sorted_by_size():
    network = nx.powerlaw_cluster_graph(600, 3, 0.5, seed=0)

    labels = detect_communities(to_user_graph(network))

    communities = [np.flatnonzero(labels == label).tolist() for label in range(labels.max() + 1)]
    reference_communities = nx.community.louvain_communities(network, seed=0)
    reference_modularity = nx.community.modularity(network, reference_communities)
    assert nx.community.modularity(network, communities) > 0.97 * reference_modularity
    sizes = [len(community) for community in communities]
    assert sizes == sorted(sizes, reverse=True)


def test_history_outcomes_include_only_finished_cascades():
    rows = []
    for cascade_id, publication_day, users in [
        (1, 1, ["u0", "u1", "u2", "u3"]),
        (2, 1.5, ["u0", "u1"]),
        (3, 2.2, ["u0", "u3", "new"]),
    ]:
        published = publication_day * SECONDS_PER_DAY
        rows += [(cascade_id, published + delay, user_id) for delay, user_id in enumerate(users)]
    events = pl.DataFrame(rows, {"cascade": int, "time": float, "user": str}, orient="row")

    second, third = compute_history_features(events, [2, 3]).fill_nan(None).to_dicts()

    assert second["author_past_events"] == 1
    assert second["author_past_success"] is None
    assert third["author_past_events"] == 2
    assert third["author_past_cascades"] == 1
    assert third["author_past_success"] == 2
    assert third["past_success"] == 2
    assert third["returning_share"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("cascade_id", [150, 333, 600])
def test_history_features_ignore_events_after_window_end(cascade_id):
    cascades = cascnet.simulate(700, users=300, days=10, appeal=0.05)
    events = as_frame(cascades)
    window_end = cascades.published[cascade_id] + SECONDS_PER_HOUR
    is_future = pl.col("time") >= window_end
    perturbed_events = events.with_columns(
        user=pl.when(is_future).then(pl.col("user").shuffle(0)).otherwise("user"),
        time=pl.when(is_future).then(2 * pl.col("time") - window_end).otherwise("time"),
    )
    truncated_events = events.filter(~is_future)

    expected = compute_history_features(events, [cascade_id])

    assert expected["past_events"][0] > 0
    assert compute_history_features(perturbed_events, [cascade_id]).equals(expected)
    assert compute_history_features(truncated_events, [cascade_id]).equals(expected)


def test_competition_features_count_cascades_active_at_window_end():
    publication_hours = [1.0, 2.0, 2.5, 25.5, 40.0]
    events = [(index, hour * SECONDS_PER_HOUR) for index, hour in enumerate(publication_hours)]

    table = cascnet.feature_table(read_rows("cascade time", *events), ["competition"])

    assert table["competition.active_rivals"].to_list() == [1, 2, 2, 1, 1]
    assert table["competition.newer_rivals"].to_list() == [1, 1, 0, 0, 0]


def test_feature_table_includes_labels_only_on_request(simulated):
    table = cascnet.feature_table(simulated, labels=True, purge=False)
    assert table["growth"].to_list() == Task().select(simulated).examples.growth.tolist()
    assert table["split"].value_counts(sort=True)["count"].to_list() == [490, 105, 105]
    assert cascnet.feature_table(simulated, labels=True)["split"].null_count() == 13
    assert "growth" not in cascnet.feature_table(simulated.take(np.arange(2))).columns


def test_feature_table_rejects_unavailable_group(simulated):
    with pytest.raises(CascnetError, match="'content' need text"):
        cascnet.feature_table(simulated, ["content"])
