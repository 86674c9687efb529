"""Measure the time and peak memory of fitting one cascade of a million events.

The peak memory is that of the whole process, including its imports.

    python experiments/large_cascade.py hawkes
"""

import argparse
import time

import numpy as np
from measurement import get_peak_memory_bytes

import cascnet
from cascnet.data.trees import assemble_cascades

EVENT_COUNT = 1_000_000
TRAINING_CASCADE_COUNT = 500


def generate_large_cascade() -> cascnet.Cascades:
    """Return one cascade of `EVENT_COUNT` events within an hour, with follower counts."""
    rng = np.random.default_rng(0)
    delays = np.append(0, 3600 * rng.beta(1.2, 2.5, EVENT_COUNT - 1))
    followers = 10 * rng.pareto(1.5, EVENT_COUNT)
    return assemble_cascades(np.array([1]), np.zeros(EVENT_COUNT, int), delays, followers=followers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    arguments = parser.parse_args()
    model = cascnet.train(cascnet.simulate(TRAINING_CASCADE_COUNT), arguments.model).model
    cascade = generate_large_cascade()

    start_time = time.perf_counter()
    forecast = model.predict(cascade).row(0, named=True)
    seconds = time.perf_counter() - start_time
    peak_gigabytes = get_peak_memory_bytes() / 1e9
    print(f"{model.name}: {seconds:.1f} s, {peak_gigabytes:.2f} GB, status {forecast['status']}")


if __name__ == "__main__":
    main()
