"""Measure the training rates of FOREST and CoupledGNN, and ranking among a million users.

The data is simulated at the sizes on which the authors' code was timed. Polars and Hydra are not
needed.

    python experiments/adoption_speed.py [forest] [coupledgnn] [million]
"""

import argparse
import logging
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from measurement import get_peak_memory_bytes
from numpy.random import Generator

from cascnet import CascadeDataModule, DataSplits, Examples, Task
from cascnet.data.timestamps import DAY
from cascnet.data.trees import assemble_cascades
from cascnet.data.user_graph import UserGraph
from cascnet.models.adoption._ranking import select_top_k
from cascnet.models.adoption.base import AdoptionModel
from cascnet.training.config import RunConfig
from cascnet.training.fitting import FitResult, fit_model


class DataSize(NamedTuple):
    """The dimensions of a simulated data set. It has no user graph if `edge_count` is 0."""

    cascade_count: int
    mean_length: int
    user_count: int
    edge_count: int


FOREST_SIZE = DataSize(2753, 33, 12_627, 0)
COUPLEDGNN_SIZE = DataSize(2000, 12, 1086, 4038)
RANKING_SIZE = DataSize(300, 20, 1_000_000, 3_000_000)
MAX_CASCADE_LENGTH = 500
WARM_UP_CASCADE_COUNT = 50
TIMED_EPOCH_COUNT = 2
RANKING_LENGTH = 10


def simulate_examples(size: DataSize, target: str, rng: Generator) -> Examples:
    """Simulate one day of adoptions by random users, since only the sizes affect the speed."""
    reshare_counts = rng.geometric(1 / (size.mean_length - 1), size.cascade_count)
    ids = np.arange(size.cascade_count)
    cascade_indices = np.repeat(ids, (1 + reshare_counts).clip(max=MAX_CASCADE_LENGTH))
    times = DAY * rng.random(len(cascade_indices)) ** 3
    users = rng.integers(size.user_count, size=len(cascade_indices))
    cascades = assemble_cascades(ids, cascade_indices, times, user=users)
    if size.edge_count:
        followees = (size.user_count * rng.random(size.edge_count) ** 2).astype(int)
        followers = rng.integers(size.user_count, size=size.edge_count)
        graph = UserGraph.from_edges(followees, followers, "given", np.arange(size.user_count))
        cascades = replace(cascades, graph=graph)
    return Task(target=target).select(cascades).examples


def train_model(
    model_options: dict[str, Any], train: Examples, target: str, epoch_count: int, **fit: int
) -> FitResult:
    """Fit a model without validation. `fit` holds options of `FitConfig`."""
    trainer = {"max_epochs": epoch_count, "limit_val_batches": 0}
    config = RunConfig.from_dict(
        {"model": model_options, "task": {"target": target}, "fit": fit, "trainer": trainer}
    )
    placeholder = train.take(np.arange(1))
    splits = DataSplits(train, val=placeholder, test=placeholder)
    return fit_model(config, CascadeDataModule.from_splits(splits, config.task))


def print_training_rates(
    model_options: dict[str, Any], train: Examples, target: str, batch_sizes: list[int]
) -> None:
    """Print the number of cascades per second for each batch size, after a warm-up."""
    train_model(model_options, train.take(np.arange(WARM_UP_CASCADE_COUNT)), target, 1)
    for batch_size in batch_sizes:
        _, report = train_model(
            model_options, train, target, TIMED_EPOCH_COUNT, batch_size=batch_size
        )
        rate = TIMED_EPOCH_COUNT * len(train) / report.timings["fit_seconds"]
        device = report.details["device"]
        print(f"{model_options}, batch {batch_size}: {rate:,.0f} cascades per second on {device}")


def measure_forest(rng: Generator) -> None:
    """Time FOREST with the authors' settings, and with its defaults."""
    train = simulate_examples(FOREST_SIZE, "next_user", rng)
    original_options = {"name": "forest", "hidden_size": 64, "shortcut": False}
    print_training_rates(original_options, train, "next_user", [16])
    print_training_rates({"name": "forest"}, train, "next_user", [32])


def measure_coupledgnn(rng: Generator) -> None:
    """Time CoupledGNN at two batch sizes."""
    train = simulate_examples(COUPLEDGNN_SIZE, "adopters", rng)
    print_training_rates({"name": "coupledgnn"}, train, "adopters", [5, 16])


def measure_ranking(rng: Generator) -> None:
    """Time the selection of the top users after each adoption, and print the peak memory."""
    examples = simulate_examples(RANKING_SIZE, "next_user", rng)
    is_train = np.arange(len(examples)) < 2 * len(examples) // 3
    train = examples.take(is_train)
    test = examples.take(~is_train)
    models: list[dict[str, Any]] = [
        {"name": "cooccurrence"},
        {"name": "most_influenced"},
        {"name": "forest", "context": False},
    ]
    for model_options in models:
        model = train_model(model_options, train, "next_user", 1).model
        assert isinstance(model, AdoptionModel)
        prefixes, _, _ = model.build_prefixes(test.observed).list_proper_prefixes()
        start_time = time.perf_counter()
        for _, score_chunk in model.iter_candidate_scores(prefixes):
            for scores in score_chunk:
                select_top_k(scores, RANKING_LENGTH)
        rate = len(prefixes) / (time.perf_counter() - start_time)
        peak_gibibytes = get_peak_memory_bytes() / 2**30
        print(f"{model.name}: {rate:,.0f} rankings per second; peak {peak_gibibytes:.1f} GiB")


CASES = {"forest": measure_forest, "coupledgnn": measure_coupledgnn, "million": measure_ranking}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES)
    arguments = parser.parse_args()
    logging.getLogger("cascnet").setLevel("WARNING")
    rng = np.random.default_rng(0)
    for name in arguments.cases or CASES:
        CASES[name](rng)


if __name__ == "__main__":
    main()
