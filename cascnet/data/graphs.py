"""Conversion between cascades and NetworkX or PyTorch Geometric graphs."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cascnet.data.cascades import Cascades
from cascnet.data.events import Events
from cascnet.data.ids import decode_ids
from cascnet.data.reading import read
from cascnet.utils.errors import CascnetError

if TYPE_CHECKING:
    from networkx import DiGraph
    from torch_geometric.data import Data


def to_networkx(cascades: Cascades) -> "list[DiGraph]":
    """Return one directed tree per cascade, with edges from parent to child.

    The nodes are event indices within the cascade, so the root is 0. They have the attribute `time`
    (seconds since the root) and, if available, `user` and `followers`. The graph has the attribute
    `cascade` and, if available, `published`. Cascades without parents have no edges.
    """
    _reject_counts(cascades, "to_networkx")
    import networkx

    columns: dict[str, list[Any]] = {"time": cascades.delay.tolist()}
    if "users" in cascades.provides:
        columns["user"] = decode_ids(cascades.user, cascades.text_users)
    if "followers" in cascades.provides:
        columns["followers"] = cascades.followers.tolist()
    rows = zip(*columns.values(), strict=True)
    node_attributes = [dict(zip(columns, row, strict=True)) for row in rows]

    graphs = []
    for cascade_index, cascade_id in enumerate(cascades.ids.tolist()):
        start = cascades.ptr[cascade_index]
        stop = cascades.ptr[cascade_index + 1]
        graph = networkx.DiGraph(cascade=cascade_id)
        if np.isfinite(cascades.published[cascade_index]):
            graph.graph["published"] = float(cascades.published[cascade_index])
        graph.add_nodes_from(enumerate(node_attributes[start:stop]))
        if "parents" in cascades.provides:
            parents = cascades.parent[start + 1 : stop].tolist()
            graph.add_edges_from((parent, child) for child, parent in enumerate(parents, 1))
        graphs.append(graph)
    return graphs


def from_networkx(graphs: Any, **options: Any) -> Cascades:
    """Read cascades from directed graphs with the attributes that `to_networkx` sets.

    Each node needs the attribute `time`. The parent of a node with several predecessors is the
    latest one that is not later than the node.

    Args:
        graphs: A graph, an iterable of graphs, or a mapping from cascade ID to graph. Without a
            mapping, the ID is the graph's attribute `cascade`, or else its index.
        **options: The options of `cascnet.read`.
    """
    import polars

    graphs_by_id = graphs if isinstance(graphs, Mapping) else _index_by_cascade_id(graphs)
    rows: list[dict[str, Any]] = []
    for cascade_id, graph in graphs_by_id.items():
        rows.extend(_iterate_event_rows(cascade_id, graph))
    frame = polars.DataFrame(rows, infer_schema_length=None, strict=False)
    if not any(graph.number_of_edges() for graph in graphs_by_id.values()):
        frame = frame.drop("parent_event", strict=False)
    return read(frame, **options)


def to_pyg(cascades: Events, position: int) -> "Data":
    """Return one cascade as a PyTorch Geometric graph.

    Args:
        cascades: Complete or observed cascades.
        position: The index of the cascade. A negative index counts from the end.

    Returns:
        A graph with `edge_index` from parent to child, `[2, event_count - 1]`, and with `delay`
        (seconds), `user` and `followers`, each `[event_count]`.
    """
    _reject_counts(cascades, "to_pyg")
    import torch
    from torch_geometric.data import Data

    cascade_index = range(len(cascades))[position]  # Check the bounds and resolve a negative index.
    event_slice = slice(cascades.ptr[cascade_index], cascades.ptr[cascade_index + 1])
    parents = torch.tensor(cascades.parent[event_slice], dtype=torch.long)
    children = torch.arange(len(parents))
    return Data(
        edge_index=torch.stack([parents[1:], children[1:]]),
        num_nodes=len(parents),
        delay=torch.tensor(cascades.delay[event_slice]),
        user=torch.tensor(cascades.user[event_slice]),
        followers=torch.tensor(cascades.followers[event_slice]),
    )


def _reject_counts(cascades: Events, function_name: str) -> None:
    if cascades.counts is not None:
        raise CascnetError(
            f"{function_name} needs individual events, but the data has counts per interval. "
            "Use cascnet.to_frame to get the counts."
        )


def _index_by_cascade_id(graphs: Any) -> "dict[Any, DiGraph]":
    """Return a mapping from cascade ID to graph, for one graph or an iterable of graphs."""
    is_single_graph = hasattr(graphs, "nodes")
    graphs_by_id = {}
    for index, graph in enumerate([graphs] if is_single_graph else graphs):
        cascade_id = graph.graph.get("cascade", index)
        if cascade_id in graphs_by_id:
            raise CascnetError(f"Two graphs have the same `cascade` attribute, {cascade_id!r}.")
        graphs_by_id[cascade_id] = graph
    return graphs_by_id


def _iterate_event_rows(cascade_id: Any, graph: "DiGraph") -> Iterator[dict[str, Any]]:
    """Yield one row of an event table per node of `graph`."""
    node_times = dict(graph.nodes(data="time"))
    if not graph.is_directed() or None in node_times.values():
        raise CascnetError(f"Graph {cascade_id!r} must be directed, with a `time` on every node.")
    publication_time = graph.graph.get("published")
    for node, attributes in graph.nodes(data=True):
        time = node_times[node]
        parent = _select_parent(graph, node, node_times)
        yield {name: attributes[name] for name in ("user", "followers") if name in attributes} | {
            "cascade": cascade_id,
            "time": time if publication_time is None else publication_time + time,
            "event": str(node),
            "parent_event": None if parent is None else str(parent),
        }


def _select_parent(graph: "DiGraph", node: Any, node_times: dict[Any, Any]) -> Any:
    """Return the latest predecessor that is not later than `node`, else the earliest, else None."""
    predecessors = sorted(
        graph.predecessors(node), key=lambda source: (node_times[source], str(source))
    )
    for predecessor in reversed(predecessors):
        if node_times[predecessor] <= node_times[node]:
            return predecessor
    return predecessors[0] if predecessors else None
