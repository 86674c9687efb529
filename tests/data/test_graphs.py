"""Tests of the conversion to and from NetworkX and PyTorch Geometric graphs."""

import networkx as nx
import pytest

import cascnet
from tests.helpers import read_rows


def test_networkx_round_trip_preserves_cascades(simulated):
    graphs = cascnet.to_networkx(simulated)
    assert all(map(nx.is_arborescence, graphs))
    assert cascnet.from_networkx(graphs).fingerprint == simulated.fingerprint


def test_from_networkx_selects_latest_predecessor_as_parent():
    graph = nx.DiGraph([("a", "b"), ("a", "c"), ("b", "c")])
    nx.set_node_attributes(graph, {"a": 0, "b": 1, "c": 2}, "time")
    cascades = cascnet.from_networkx({"post": graph}, time_unit="min")
    assert cascades.ids.tolist() == ["post"]
    assert cascades.parent.tolist() == [-1, 0, 1]
    assert cascades.delay.tolist() == [0, 60, 120]


def test_from_networkx_rejects_nodes_without_time():
    with pytest.raises(cascnet.CascnetError, match="`time` on every node"):
        cascnet.from_networkx([nx.DiGraph([(0, 1)])])


def test_to_pyg_directs_edges_from_parent_to_child():
    cascades = read_rows(
        "cascade time user parent_user",
        (1, 0, 7, None),
        (2, 0, 7, None),
        (2, 1, 8, 7),
        (2, 2, 9, 8),
    )
    graph = cascnet.to_pyg(cascades, 1)
    assert graph.validate()
    assert graph.edge_index.tolist() == [[0, 1], [1, 2]]
    assert graph.user.tolist() == [7, 8, 9]
