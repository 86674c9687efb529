"""Tests of reading the follower graph from an edge list."""

import pytest

from cascnet import CascnetError
from cascnet.data.readers.edges import read_graph
from tests.helpers import read_rows


def read_edges(directory, content, edge_direction="follows"):
    """Read `content` as an edge list, and return its set of `(follower, followee)` pairs."""
    path = directory / "edges.txt"
    path.write_text(content)
    graph = read_graph(path, edge_direction).graph
    followee_indices, follower_indices = graph.adjacency.nonzero()
    return set(zip(graph.users[follower_indices], graph.users[followee_indices], strict=True))


@pytest.mark.parametrize(
    "content",
    [
        "1,2\n3,2\n1,2\n3,3\n",
        "# A graph\n1\t2\r\n\r\n3\t2\r\n",
        "1 2\n3 2",
        "Followee;Since;Follower\n2;2020;1\n2;2021;3\n",
    ],
)
def test_edge_list_variants_give_same_graph(tmp_path, content):
    assert read_edges(tmp_path, content) == {(1, 2), (3, 2)}


def test_edge_direction_reverses_or_symmetrizes_edges(tmp_path):
    assert read_edges(tmp_path, "1,2\n", "followed_by") == {(2, 1)}
    assert read_edges(tmp_path, "1,2\n", "mutual") == {(1, 2), (2, 1)}


def test_header_with_ambiguous_direction_raises_error(tmp_path):
    with pytest.raises(CascnetError, match="no column 'follower'"):
        read_edges(tmp_path, "source,target\n1,2\n")


def test_graph_without_event_users_raises_error(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("1,2\n")
    with pytest.raises(CascnetError, match="No user of"):
        read_rows("cascade time user", (1, 0, 9), graph=path)
