"""Measure the time of a DeepHawkes training step with 7,000 and with 7 million user embeddings.

The users of the simulated events are replaced by uniform samples from the whole vocabulary.

    python experiments/user_table_speed.py
"""

import time
from dataclasses import replace

import numpy as np
import torch

import cascnet
from cascnet.models.neural.deephawkes import DeepHawkes
from cascnet.utils.devices import resolve_device

TASK = cascnet.Task(min_observed=10)
USER_COUNTS = (7_000, 7_000_000)
BATCH_SIZE = 32
TIMED_STEP_COUNT = 300
WARM_UP_STEP_COUNT = 20


def measure_step_seconds(
    user_count: int, examples: cascnet.Examples, device: torch.device
) -> float:
    """Return the mean duration of a step, including batching, gradient clipping and the update."""
    rng = np.random.default_rng(0)
    model = DeepHawkes().to(device).set_task(TASK)
    model.users.set_vocabulary(np.arange(user_count))
    users = rng.integers(user_count, size=len(examples.observed.user))
    dataset = model.build_dataset(replace(examples.observed, user=users), examples.growth)
    optimizer = model.configure_optimizers()

    def run_steps(step_count: int) -> None:
        for _ in range(step_count):
            optimizer.zero_grad()
            batch = dataset[rng.choice(len(dataset), BATCH_SIZE)]
            model.training_step(batch.to(device)).backward()
            model.configure_gradient_clipping(optimizer, 5.0)
            optimizer.step()
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    run_steps(WARM_UP_STEP_COUNT)
    start_time = time.perf_counter()
    run_steps(TIMED_STEP_COUNT)
    return (time.perf_counter() - start_time) / TIMED_STEP_COUNT


def main() -> None:
    examples = TASK.select(cascnet.simulate()).examples
    for user_count in USER_COUNTS:
        seconds = measure_step_seconds(user_count, examples, resolve_device())
        print(f"{user_count:>9,} users: {1000 * seconds:.2f} ms per step")


if __name__ == "__main__":
    main()
