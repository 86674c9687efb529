"""DeepCas' random walks over the graph of a cascade's users."""

from typing import NamedTuple

import numpy as np

from cascnet.data.arrays import Array, compute_offsets, map_chunks
from cascnet.data.ids import update_hash
from cascnet.features.users import compute_local_user_indices
from cascnet.tasks.observed import Observed
from cascnet.utils.jit import compile_jit

# Added to every edge weight. It is also the weight with which a leaf is sampled as a start node.
SMOOTHING = 0.01


class Walks(NamedTuple):
    """The concatenated steps of all walks of several cascades.

    Attributes:
        tokens: The token of the user that each step visits, `[step_count]`.
        positions: The position of each step within its walk, `[step_count]`. 0 starts a new walk.
        ptr: The offsets of the cascades' steps, `[cascade_count + 1]`.
    """

    tokens: Array
    positions: Array
    ptr: Array


class StepLinks(NamedTuple):
    """The neighbours of each step within its walk, as indices that are local to the cascade.

    Attributes:
        predecessors: The previous step, or -1 at the start of a walk, `[step_count]`.
        successors: The next step, or -1 at the end of a walk, `[step_count]`.
    """

    predecessors: Array
    successors: Array


class _WalkChunk(NamedTuple):
    """The `Walks` of a range of cascades, with a step count per cascade in place of offsets."""

    tokens: Array
    positions: Array
    step_counts: Array


class _WeightedGraph(NamedTuple):
    """The distinct edges between the users of one cascade, in compressed sparse row format.

    Attributes:
        edge_ptr: The offsets of each node's outgoing edges, `[node_count + 1]`.
        targets: The target node of each edge.
        cumulative_weights: The prefix sums of the edge weights, starting with 0.
    """

    edge_ptr: Array
    targets: Array
    cumulative_weights: Array


def compute_local_out_degrees(observed: Observed) -> Array:
    """Return the out-degree of each event's user within its cascade, `[event_count]`.

    Self-loops and duplicate edges are not counted.
    """
    nodes = compute_local_user_indices(observed) + observed.spread(observed.ptr[:-1])
    event_count = len(nodes)
    children = np.flatnonzero(observed.parent >= 0)
    sources = nodes[observed.compute_parent_indices()[children]]
    targets = nodes[children]
    edge_codes = np.unique((sources * event_count + targets)[sources != targets])
    return np.bincount(edge_codes // event_count, minlength=event_count)[nodes]


def sample_walks(
    observed: Observed,
    tokens: Array,
    edge_weights: Array,
    walk_count: int,
    walk_length: int,
    start_at_root: bool,
) -> Walks:
    """Sample weighted random walks over the user graph of each cascade.

    The random generator is seeded from the cascade's users, so its walks are deterministic and
    independent of the other cascades.

    Args:
        observed: The cascades.
        tokens: The value to record when a walk visits each event's user, `[event_count]`.
        edge_weights: The weight of the edge from each event's parent user to its user, before
            smoothing, `[event_count]`.
        walk_count: The number of walks per cascade.
        walk_length: The maximum number of users per walk. A walk also ends at a leaf.
        start_at_root: Whether all walks start at the root. If false, start nodes are sampled by
            weighted out-degree, in rounds without replacement: the first round from all users, and
            later rounds from the users with children.
    """
    nodes = compute_local_user_indices(observed)
    tokens = tokens.astype(np.int32)
    edge_weights = edge_weights + SMOOTHING

    def sample_chunk(start: int, stop: int) -> _WalkChunk:
        return _sample_walk_chunk(
            observed.ptr[start : stop + 1],
            observed.parent,
            nodes,
            observed.user,
            tokens,
            edge_weights,
            walk_count,
            walk_length,
            start_at_root,
        )

    chunks = map_chunks(sample_chunk, compute_offsets(observed.lengths + walk_count))
    return Walks(
        tokens=np.concatenate([chunk.tokens for chunk in chunks]),
        positions=np.concatenate([chunk.positions for chunk in chunks]),
        ptr=compute_offsets(np.concatenate([chunk.step_counts for chunk in chunks])),
    )


@compile_jit
def link_steps(positions: Array, ptr: Array) -> StepLinks:
    """Return the predecessor and successor of each step. The arguments are fields of `Walks`."""
    predecessors = np.full(len(positions), -1, np.int32)
    successors = np.full(len(positions), -1, np.int32)
    for cascade in range(len(ptr) - 1):
        for step in range(ptr[cascade], ptr[cascade + 1]):
            if positions[step] > 0:
                local_index = step - ptr[cascade]
                predecessors[step] = local_index - 1
                successors[step - 1] = local_index
    return StepLinks(predecessors, successors)


@compile_jit
def _sample_walk_chunk(
    ptr: Array,
    parents: Array,
    nodes: Array,
    users: Array,
    tokens: Array,
    edge_weights: Array,
    walk_count: int,
    walk_length: int,
    start_at_root: bool,
) -> _WalkChunk:
    """Sample the walks of the cascades whose events `ptr` delimits."""
    cascade_count = len(ptr) - 1
    # The upper bound is cheap, because pages that are never written use no physical memory.
    capacity = cascade_count * walk_count * walk_length
    step_tokens = np.empty(capacity, np.int32)
    positions = np.empty(capacity, np.int16)
    step_counts = np.zeros(cascade_count, np.int64)
    step = 0

    for cascade in range(cascade_count):
        events = slice(ptr[cascade], ptr[cascade + 1])
        graph = _build_graph(parents[events], nodes[events], edge_weights[events])
        edge_ptr, targets, cumulative_weights = graph
        node_tokens = np.empty(len(edge_ptr) - 1, np.int32)
        rng_state = np.zeros(1, np.int64)
        for event in range(ptr[cascade], ptr[cascade + 1]):
            node_tokens[nodes[event]] = tokens[event]
            rng_state[0] = update_hash(rng_state[0], users[event])

        if start_at_root:
            start_nodes = np.zeros(walk_count, np.int64)
        else:
            start_nodes = _sample_start_nodes(graph, walk_count, rng_state)

        for node in start_nodes:
            for position in range(walk_length):
                step_tokens[step] = node_tokens[node]
                positions[step] = position
                step += 1
                step_counts[cascade] += 1

                edge_start = edge_ptr[node]
                edge_stop = edge_ptr[node + 1]
                if edge_start == edge_stop:
                    break
                # Choose an outgoing edge by inverse transform sampling.
                out_weight = cumulative_weights[edge_stop] - cumulative_weights[edge_start]
                sample = cumulative_weights[edge_start] + _sample_uniform(rng_state) * out_weight
                offset = np.searchsorted(cumulative_weights[edge_start + 1 : edge_stop], sample)
                node = targets[edge_start + offset]
    return _WalkChunk(step_tokens[:step].copy(), positions[:step].copy(), step_counts)


@compile_jit
def _sample_uniform(rng_state: Array) -> float:
    """Advance the counter `rng_state[0]`, and hash it to a uniform number in (0, 1)."""
    rng_state[0] += 1
    random_bits = update_hash(update_hash(0, rng_state[0]), 0) & (2**52 - 1)
    return (random_bits + 0.5) / 2**52


@compile_jit
def _build_graph(parents: Array, nodes: Array, edge_weights: Array) -> _WeightedGraph:
    """Build the user graph of one cascade. A repeated edge has the weight of its first event."""
    edges = [(nodes[parents[event]], nodes[event], event) for event in range(1, len(nodes))]
    edges.sort()
    node_count = nodes.max() + 1
    edge_counts = np.zeros(node_count + 1, np.int64)
    targets = np.empty(len(edges), np.int64)
    cumulative_weights = np.zeros(len(edges) + 1)
    edge_index = 0
    previous_edge = (-1, -1)
    for source, target, event in edges:
        if source == target or (source, target) == previous_edge:
            continue
        targets[edge_index] = target
        cumulative_weights[edge_index + 1] = cumulative_weights[edge_index] + edge_weights[event]
        edge_counts[source + 1] += 1
        edge_index += 1
        previous_edge = (source, target)
    return _WeightedGraph(np.cumsum(edge_counts), targets, cumulative_weights)


@compile_jit
def _sample_start_nodes(graph: _WeightedGraph, walk_count: int, rng_state: Array) -> Array:
    """Sample `walk_count` nodes by weighted out-degree, in rounds without replacement."""
    edge_ptr, _, cumulative_weights = graph
    node_count = len(edge_ptr) - 1
    out_weights = cumulative_weights[edge_ptr[1:]] - cumulative_weights[edge_ptr[:-1]]
    candidates = np.arange(node_count)
    start_nodes = np.zeros(walk_count, np.int64)
    sample_count = 0
    while sample_count < walk_count and len(candidates) > 0:
        # Sorting by Exponential(weight) keys is weighted sampling without replacement.
        keyed_nodes = [
            (-np.log(_sample_uniform(rng_state)) / max(out_weights[node], SMOOTHING), node)
            for node in candidates
        ]
        keyed_nodes.sort()
        for _key, start_node in keyed_nodes[: walk_count - sample_count]:
            start_nodes[sample_count] = start_node
            sample_count += 1
        if len(candidates) == node_count:
            candidates = np.flatnonzero(out_weights)
    return start_nodes
