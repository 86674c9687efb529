"""Read the follower graph from an edge list."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cascnet.data.arrays import Array, find_sorted_keys
from cascnet.data.cascades import Cascades
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.schema import ColumnSchema
from cascnet.data.readers.source_table import SourceTable, load_headerless_table, load_table
from cascnet.data.readers.text import read_first_lines
from cascnet.data.readers.values import collect_hashed_ids, parse_id_column
from cascnet.data.user_graph import UserGraph
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import log

_INTEGER_EDGE_PATTERN = re.compile(r'"?-?\d+"?(?P<separator>[,;|\t ])"?-?\d+"?\s*')
_COMMENT_PREFIXES = ("#", "%")
_SCHEMA = ColumnSchema(
    names=("follower", "followee"),
    required=("follower", "followee"),
    error_hint="Only a list of integer IDs may omit the header.",
)


class ParsedGraph(NamedTuple):
    """A follower graph, and those of its user IDs that are not plain integers."""

    graph: UserGraph
    text_users: Array


def read_graph(
    source: Any, edge_direction: str = ReadOptions.graph_edges, encoding: str | None = None
) -> ParsedGraph:
    """Read a follower graph.

    Args:
        source: A path or a frame with the columns `follower` and `followee`. A file that has two
            integer IDs per line may omit the header.
        edge_direction: "follows" to keep the edges, "followed_by" to reverse them, or "mutual" to
            add their reverses.
        encoding: The encoding of a text file. Defaults to UTF-8.
    """
    table = _load_edge_table(source, encoding)
    followers = parse_id_column(table, "follower")
    followees = parse_id_column(table, "followee")
    table.raise_if_null("follower")
    table.raise_if_null("followee")

    if edge_direction == "followed_by":
        follower_keys = followees.keys
        followee_keys = followers.keys
    elif edge_direction == "mutual":
        follower_keys = np.append(followers.keys, followees.keys)
        followee_keys = np.append(followees.keys, followers.keys)
    else:
        follower_keys = followers.keys
        followee_keys = followees.keys
    graph = UserGraph.from_edges(followee_keys, follower_keys, "given")
    if len(graph) == 0:
        raise CascnetError(f"{table.origin} contains no edges.")
    text_users = [collect_hashed_ids(ids.keys, ids.raw_ids) for ids in (followers, followees)]
    return ParsedGraph(graph, np.concatenate(text_users))


def _load_edge_table(source: Any, encoding: str | None) -> SourceTable:
    """Load `source`, as a headerless table if its first data line is a pair of integers."""
    if not isinstance(source, str | os.PathLike) or not Path(source).expanduser().is_file():
        return load_table(source, _SCHEMA, encoding)
    path = Path(source).expanduser()
    for line_index, line in enumerate(read_first_lines(path, encoding)):
        if not line.strip() or line.startswith(_COMMENT_PREFIXES):
            continue
        match = _INTEGER_EDGE_PATTERN.fullmatch(line)
        if match is None:
            break
        return load_headerless_table(path, _SCHEMA.names, match["separator"], line_index, encoding)
    return load_table(source, _SCHEMA, encoding)


def join_graph(cascades: Cascades, source: Any, options: ReadOptions) -> Cascades:
    """Join the follower graph in `source`, which must contain a user of `cascades`."""
    graph, text_users = read_graph(source, options.graph_edges, options.encoding)
    is_user_in_graph = find_sorted_keys(graph.users, cascades.user) >= 0
    if not is_user_in_graph.any():
        raise CascnetError("No user of the follower graph occurs in the events.")
    log.info(
        "Follower graph: %s users, %s edges. It contains the users of %.1f%% of the events.",
        f"{len(graph):,}",
        f"{len(graph.followers):,}",
        100 * is_user_in_graph.mean(),
    )
    return replace(
        cascades,
        graph=graph,
        text_users=np.unique(np.append(cascades.text_users, text_users)),
        provides=(*cascades.provides, "graph"),
    )
