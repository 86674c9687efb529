"""Simulation of the final sizes of epidemics on a user graph."""

from functools import partial

import numpy as np

from cascnet.data.arrays import Array, map_chunks
from cascnet.data.ids import update_hash
from cascnet.data.user_graph import UserGraph
from cascnet.utils.jit import compile_jit


def generate_scale_free_graph(
    user_count: int, exponent: float, max_degree: int, seed: int
) -> UserGraph:
    """Sample a configuration model with mutual edges and a power-law degree distribution.

    The probability of the degree k is proportional to k ** -exponent, for k up to `max_degree`.
    """
    rng = np.random.default_rng(seed)
    possible_degrees = np.arange(1, max_degree + 1)
    weights = possible_degrees ** -float(exponent)
    degrees = rng.choice(possible_degrees, user_count, p=weights / weights.sum())
    stubs = rng.permutation(np.repeat(np.arange(user_count), degrees))
    edge_count = len(stubs) // 2
    sources, targets = stubs[: 2 * edge_count].reshape(2, -1)
    return UserGraph.from_edges(np.append(sources, targets), np.append(targets, sources), "given")


def compute_excess_degrees(graph: UserGraph) -> Array:
    """Return the follower count of each edge's follower, excluding its followee, `[edge_count]`."""
    follower_counts = np.diff(graph.ptr)
    followee_indices = np.repeat(np.arange(len(graph)), follower_counts)
    reverse_edge_counts = graph.adjacency[graph.followers, followee_indices]
    return follower_counts[graph.followers] - reverse_edge_counts


def simulate_outbreak_sizes(
    graph: UserGraph,
    source_indices: Array,
    transmission_probabilities: Array,
    use_sir: bool,
    seed: int,
) -> Array:
    """Simulate independent outbreaks in parallel, and return their sizes, `[outbreak_count]`.

    Each outbreak has its own random stream, so the result does not depend on the core count.

    Args:
        graph: The graph, whose edges transmit from a user to the user's followers.
        source_indices: The index of the first infected user, `[outbreak_count]`.
        transmission_probabilities: The mean probability per edge, `[outbreak_count]`.
        use_sir: Whether to use the SIR model, in which a user is infectious for an exponentially
            distributed time, so that the transmissions of one user are correlated. Otherwise the
            independent cascade model is used, which has one independent trial per edge.
        seed: The random seed.
    """
    sizes = np.empty(len(source_indices), np.int64)
    simulate_chunk = partial(
        _simulate_outbreak_range,
        graph.ptr,
        graph.followers,
        source_indices,
        transmission_probabilities,
        sizes,
        use_sir,
        seed,
    )
    map_chunks(simulate_chunk, np.arange(len(source_indices) + 1))
    return sizes


@compile_jit
def _sample_exponential(stream_key: int, draw_index: int) -> float:
    """Return a standard exponential variate from a counter-based random stream."""
    random_bits = update_hash(update_hash(stream_key, draw_index), draw_index) & (2**53 - 1)
    return -np.log((random_bits + 0.5) / 2**53)


@compile_jit
def _simulate_outbreak_range(
    ptr: Array,
    followers: Array,
    source_indices: Array,
    transmission_probabilities: Array,
    sizes: Array,
    use_sir: bool,
    seed: int,
    start: int,
    stop: int,
) -> None:
    """Fill `sizes[start:stop]` by a breadth-first search per outbreak."""
    user_count = len(ptr) - 1
    # The last outbreak that infected each user, which avoids clearing a mask between outbreaks.
    last_outbreak_indices = np.full(user_count, -1, np.int32)
    queue = np.empty(user_count, np.int32)
    for outbreak_index in range(start, stop):
        stream_key = update_hash(update_hash(seed, 1), outbreak_index)
        draw_index = 0
        probability = transmission_probabilities[outbreak_index]
        base_hazard = probability / (1 - probability) if use_sir else -np.log1p(-probability)

        queue[0] = source_indices[outbreak_index]
        last_outbreak_indices[source_indices[outbreak_index]] = outbreak_index
        processed_count = 0
        infected_count = 1
        while processed_count < infected_count:
            user = queue[processed_count]
            processed_count += 1
            hazard = base_hazard
            if use_sir:
                draw_index += 1
                hazard *= _sample_exponential(stream_key, draw_index)

            # Sample the geometric gaps between transmitting edges, to skip all other edges. The
            # index is a float because a gap can be infinite.
            edge_index = ptr[user] - 1.0
            while True:
                draw_index += 1
                edge_index += 1 + np.floor(_sample_exponential(stream_key, draw_index) / hazard)
                if not edge_index < ptr[user + 1]:
                    break
                follower = followers[int(edge_index)]
                if last_outbreak_indices[follower] != outbreak_index:
                    last_outbreak_indices[follower] = outbreak_index
                    queue[infected_count] = follower
                    infected_count += 1
        sizes[outbreak_index] = infected_count
