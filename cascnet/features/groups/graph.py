"""Centrality, community and frontier features of the observed users in the user graph."""

from typing import Any

import numpy as np

from cascnet.data.arrays import Array, find_sorted_keys, map_chunks
from cascnet.data.events import Events
from cascnet.data.ids import NO_ID
from cascnet.data.user_graph import UserGraph
from cascnet.features.centrality import compute_pagerank
from cascnet.features.communities import detect_communities
from cascnet.features.user_graph import get_parent_users
from cascnet.features.users import create_salt, find_frequent_users, find_hashed_keys, hash_keys
from cascnet.tasks.observed import Examples, Observed
from cascnet.utils.cache import load_or_compute
from cascnet.utils.jit import compile_jit

# A derived graph omits users of fewer training cascades. The edges of a user of one training
# cascade all come from that cascade, which is never true of the users of a new cascade.
MIN_CASCADES_PER_USER = 3
# The cost of the graph traversal per event, for dividing the cascades among threads.
_TRAVERSAL_COST_PER_EVENT = 20


def is_available(cascades: Events, window: float) -> bool:
    """Return whether `cascades` have a user graph, or one can be derived from their events."""
    can_derive_graph = window > 0 and {"parents", "users"} <= set(cascades.provides)
    return can_derive_graph or "graph" in cascades.provides


def fit_state(train: Examples, hop_count: int) -> dict[str, Any]:
    """Return the provided or derived graph with its per-user measures. User keys are hashed."""
    graph = train.observed.graph or _derive_graph(train.observed)
    salt = create_salt(graph.users)
    state = _build_graph_state(graph)
    return state | {"hops": hop_count, "users": hash_keys(graph.users, salt), "salt": salt}


def compute_features(observed: Observed, state: dict[str, Any]) -> dict[str, Array]:
    """Compute the graph features, each `[cascade_count]`, given the result of `fit_state`.

    If a graph was provided in training and `observed` has one too, the latter is used.
    """
    if observed.graph and state["origin"] == "given":
        state = state | _build_graph_state(observed.graph) | {"salt": 0}
    nodes = find_hashed_keys(state["users"], state.get("salt", 0), observed.user)
    root_indices = observed.ptr[:-1]

    known_event_counts = np.add.reduceat(nodes >= 0, root_indices, dtype=float)
    features = {"known_to_graph": known_event_counts / observed.lengths}
    for measure in ("out_degree", "in_degree", "pagerank"):
        # The node index -1 of an unknown user selects the appended 0.
        event_values = np.append(state[measure], 0)[nodes]
        features[f"root_{measure}"] = event_values[root_indices]
        features[f"total_{measure}"] = np.add.reduceat(event_values, root_indices)
        features[f"largest_{measure}"] = np.maximum.reduceat(event_values, root_indices)
    return features | _compute_reach_features(nodes, observed.ptr, state)


def _derive_graph(train: Observed) -> UserGraph:
    """Build the graph of the parent-child edges among the frequent training users."""
    users = find_frequent_users(train, MIN_CASCADES_PER_USER)
    parent_users = get_parent_users(train)
    keep_mask = (find_sorted_keys(users, train.user) >= 0) & (
        find_sorted_keys(users, parent_users) >= 0
    )
    # A placeholder user keeps the graph from being empty.
    all_users = np.append(users, NO_ID + 1)
    return UserGraph.from_edges(
        parent_users[keep_mask], train.user[keep_mask], "derived", all_users
    )


def _build_graph_state(graph: UserGraph) -> dict[str, Any]:
    """Return the arrays of `graph`, and the PageRank, community and degrees of each user."""

    def compute_measures() -> dict[str, Array]:
        return {"pagerank": compute_pagerank(graph), "community": detect_communities(graph)}

    measures = load_or_compute(("graph measures", graph.fingerprint), compute_measures)
    return measures | {
        "users": graph.users,
        "ptr": graph.ptr,
        "followers": graph.followers,
        "origin": graph.origin,
        "out_degree": np.diff(graph.ptr),
        "in_degree": np.bincount(graph.followers, minlength=len(graph)),
    }


def _compute_reach_features(nodes: Array, ptr: Array, state: dict[str, Any]) -> dict[str, Array]:
    """Count each cascade's communities, edges among adopters, and frontier users per hop."""
    frontier_names = [f"frontier_{hop}" for hop in range(1, state["hops"] + 1)]
    names = ["communities", "inner_edges", *frontier_names]
    counts = np.zeros((len(ptr) - 1, len(names)))

    def fill_chunk(start: int, stop: int) -> None:
        _fill_reach_counts(
            state["ptr"], state["followers"], state["community"], nodes, ptr, counts, start, stop
        )

    map_chunks(fill_chunk, ptr * _TRAVERSAL_COST_PER_EVENT)
    return dict(zip(names, counts.T, strict=True))


@compile_jit
def _fill_reach_counts(
    follower_ptr: Array,
    followers: Array,
    communities: Array,
    nodes: Array,
    ptr: Array,
    output: Array,
    start: int,
    stop: int,
) -> None:
    """Run a breadth-first search from the adopters of each cascade in `range(start, stop)`.

    Args:
        follower_ptr: Offsets into `followers`, `[node_count + 1]`.
        followers: The follower of each edge, `[edge_count]`.
        communities: The community label of each node, `[node_count]`.
        nodes: The node of each event's user, or -1, `[event_count]`.
        ptr: Offsets into `nodes`, `[cascade_count + 1]`.
        output: Zeros, `[cascade_count, 2 + hop_count]`. It receives the number of communities,
            of edges among the adopters, and of other users first reached at each hop.
        start: The first cascade.
        stop: The cascade after the last.
    """
    node_count = len(communities)
    hop_count = output.shape[1] - 2
    # These hold the last cascade that marked each entry, so they need no reset between cascades.
    visited_by = np.full(node_count, -1)
    adopted_by = np.full(node_count, -1)
    community_visited_by = np.full(node_count, -1)
    queue = np.empty(node_count, np.int64)
    for cascade in range(start, stop):
        queue_length = 0
        for node in nodes[ptr[cascade] : ptr[cascade + 1]]:
            if node < 0 or visited_by[node] == cascade:
                continue
            visited_by[node] = cascade
            adopted_by[node] = cascade
            queue[queue_length] = node
            queue_length += 1
            if community_visited_by[communities[node]] != cascade:
                community_visited_by[communities[node]] = cascade
                output[cascade, 0] += 1

        level_start = 0
        for hop in range(hop_count):
            level_stop = queue_length
            for node in queue[level_start:level_stop]:
                for follower in followers[follower_ptr[node] : follower_ptr[node + 1]]:
                    if visited_by[follower] != cascade:
                        visited_by[follower] = cascade
                        queue[queue_length] = follower
                        queue_length += 1
                    elif hop == 0 and adopted_by[follower] == cascade:
                        output[cascade, 1] += 1
            output[cascade, 2 + hop] = queue_length - level_stop
            level_start = level_stop
