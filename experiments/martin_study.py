"""Reproduce the study of limits to prediction by Martin, Hofman, Sharma, Anderson and Watts (2016).

It runs the feature ablation on an item table of tweets, and compares the simulated upper bound on
R² with the closed form for a branching process.

    python experiments/martin_study.py $CASCNET_DATA/tweets/items.parquet
"""

import argparse
import logging
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

import cascnet
from cascnet.data.outbreaks import compute_excess_degrees, generate_scale_free_graph
from cascnet.data.user_graph import UserGraph

USER_COUNT = 1_000_000
# The number of simulated items, by the distribution from which their seed users are sampled.
ITEM_COUNTS = {"degree": 20_000, "uniform": 400_000}
RUNS_PER_ITEM = 50


def compute_branching_bound(graph: UserGraph, r0: float, starts: str) -> float:
    """Return the upper bound on R² for a branching process with the degrees of `graph`.

    It is the fraction of the variance of the final size that the seed user's degree explains.

    Args:
        graph: The follower graph.
        r0: The expected number of children of a reshare, which must be below 1.
        starts: "degree" samples seed users in proportion to their degree, and "uniform" equally.
    """
    degrees = np.diff(graph.ptr)
    excess_degrees = compute_excess_degrees(graph)
    probability = r0 / excess_degrees.mean()
    offspring_variance = (
        probability * (1 - probability) * excess_degrees.mean()
        + probability**2 * excess_degrees.var()
    )
    subtree_mean = 1 / (1 - r0)
    subtree_variance = offspring_variance * subtree_mean**3
    size_means = 1 + degrees * probability * subtree_mean
    size_variances = (
        degrees * probability * (subtree_variance + (1 - probability) * subtree_mean**2)
    )
    weights = degrees if starts == "degree" else None
    explained_variance = np.cov(size_means, aweights=weights, bias=True)
    residual_variance = np.average(size_variances, weights=weights)
    return float(explained_variance / (explained_variance + residual_variance))


def print_upper_bounds(graph: UserGraph) -> None:
    """Print the simulated bound, without variation in quality, beside the closed form."""
    print("| R0 | Seeds | Simulated | 95% interval | Closed form |")
    print("|--:|---|--:|---|--:|")
    for r0, starts in product((0.1, 0.2, 0.5), ITEM_COUNTS):
        row = cascnet.ceiling(
            graph,
            r0=[r0],
            spreads=[],
            errors=[],
            items=ITEM_COUNTS[starts],
            runs=RUNS_PER_ITEM,
            starts=starts,
        ).row(0, named=True)
        interval = f"{row['r2_low']:.3f} to {row['r2_high']:.3f}"
        exact_bound = compute_branching_bound(graph, r0, starts)
        print(f"| {r0} | {starts} | {row['r2']:.3f} | {interval} | {exact_bound:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("items", type=Path)
    arguments = parser.parse_args()
    logging.getLogger("cascnet").setLevel("WARNING")
    pl.Config(tbl_formatting="MARKDOWN", tbl_rows=100, float_precision=3, fmt_str_lengths=40)
    tweets = cascnet.read(arguments.items)
    for split_method in ("time", "random"):
        print(f"Split: {split_method}", cascnet.ladder(tweets, split=split_method, purge=False))

    graph = generate_scale_free_graph(USER_COUNT, 2.05, 1000, seed=0)
    print_upper_bounds(graph)
    print(cascnet.ceiling(graph, r0=[0.2], items=ITEM_COUNTS["degree"]))


if __name__ == "__main__":
    main()
