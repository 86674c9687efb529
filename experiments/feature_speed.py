"""Measure the speed of the temporal and structural features, and of the outbreak simulator.

Feature rates are in events per second, and are compared with networkx.

    python experiments/feature_speed.py
"""

import timeit
from collections.abc import Callable
from functools import partial

import networkx as nx
import numpy as np
from measurement import print_row

import cascnet
from cascnet.data.outbreaks import (
    compute_excess_degrees,
    generate_scale_free_graph,
    simulate_outbreak_sizes,
)
from cascnet.data.trees import assemble_cascades
from cascnet.features.groups import structure, temporal

CASCADE_SIZES = (5, 50, 500)
EVENT_COUNT = 2_000_000
NETWORKX_EVENT_COUNT = 2000
USER_COUNT = 1_000_000
OUTBREAK_COUNT = 1_000_000


def measure_median_seconds(function: Callable[[], object], repeat_count: int = 5) -> float:
    """Return the median duration of `function`, after one warm-up call."""
    function()
    return float(np.median(timeit.repeat(function, number=1, repeat=repeat_count)))


def generate_random_trees(cascade_count: int, size: int) -> cascnet.Cascades:
    """Return cascades of `size` events within one hour, in which early events get more children."""
    rng = np.random.default_rng(0)
    events = np.tile(np.arange(size), cascade_count)
    delays = np.sort(rng.uniform(0, 3600, (cascade_count, size))).ravel()
    parents = np.where(events > 0, (events * rng.random(len(events)) ** 2).astype(int), -1)
    ids = np.arange(cascade_count)
    return assemble_cascades(ids, np.repeat(ids, size), delays, event=events, parent_event=parents)


def compute_networkx_features(trees: list[nx.DiGraph], include_virality: bool) -> list[list[float]]:
    """Return each tree's depth, breadth, leaf count, density and optionally structural virality."""
    rows = []
    for tree in trees:
        depths = list(nx.single_source_shortest_path_length(tree, 0).values())
        degrees = [degree for _, degree in tree.out_degree]
        features = [max(depths), np.bincount(depths).max(), degrees.count(0), nx.density(tree)]
        if include_virality:
            features.append(nx.average_shortest_path_length(tree.to_undirected()))
        rows.append(features)
    return rows


def measure_feature_rates(size: int) -> list[float]:
    """Return the events per second of each table column, for cascades of `size` events."""
    cascades = generate_random_trees(EVENT_COUNT // size, size)
    observed = cascnet.Task().cut(cascades)
    both_groups_seconds = measure_median_seconds(
        lambda: (temporal.compute_features(observed), structure.compute_features(observed))
    )
    structure_seconds = measure_median_seconds(partial(structure.compute_features, observed))
    rates = [len(cascades.delay) / both_groups_seconds, len(cascades.delay) / structure_seconds]
    trees = cascnet.to_networkx(cascades.take(np.arange(NETWORKX_EVENT_COUNT // size)))
    for include_virality in (True, False):
        function = partial(compute_networkx_features, trees, include_virality)
        rates.append(NETWORKX_EVENT_COUNT / measure_median_seconds(function, repeat_count=3))
    return rates


def print_outbreak_rates() -> None:
    """Print the infections per second of independent cascade (IC) and SIR simulations."""
    graph = generate_scale_free_graph(USER_COUNT, 2.05, 1000, seed=0)
    seed_users = np.random.default_rng(0).choice(graph.followers, OUTBREAK_COUNT).astype(np.int64)
    for r0 in (0.2, 0.8):
        probabilities = np.full(OUTBREAK_COUNT, r0 / compute_excess_degrees(graph).mean())
        for process_name, is_sir in (("IC", False), ("SIR", True)):
            function = partial(simulate_outbreak_sizes, graph, seed_users, probabilities, is_sir, 0)
            rate = function().sum() / measure_median_seconds(function, repeat_count=3)
            print(f"R0 {r0}, {process_name}: {rate:,.0f} infections per second")


def main() -> None:
    print_row("Events per cascade", "Both groups", "Structure", "networkx", "Without virality")
    print("|--:|--:|--:|--:|--:|")
    for size in CASCADE_SIZES:
        print_row(size, *(f"{rate:,.0f}" for rate in measure_feature_rates(size)))
    print_outbreak_rates()


if __name__ == "__main__":
    main()
