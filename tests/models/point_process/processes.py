"""Exact simulators and builders for the tests of the generative models."""

from dataclasses import replace

import numpy as np
import torch

from cascnet import Task
from cascnet.data.trees import assemble_cascades
from cascnet.models.factory import create_model

MAX_SIMULATED_EVENTS = 50_000


def to_tensor(values):
    """Convert `values` to a float64 tensor."""
    return torch.as_tensor(np.array(values), dtype=torch.float64)


def create_cascades(*delays, followers=None, published=np.nan):
    """Create one cascade from each array of `delays`, which includes the root's delay of 0."""
    cascade_count = len(delays)
    cascade_indices = np.repeat(np.arange(cascade_count), [len(values) for values in delays])
    cascades = assemble_cascades(
        np.arange(cascade_count),
        cascade_indices,
        np.concatenate(delays),
        event=np.arange(len(cascade_indices)),
        followers=followers,
    )
    return replace(cascades, published=np.full(cascade_count, published))


def build_untrained_model(name, task, **options):
    """Build a model without a correction, which can fit cascades without being trained."""
    model = create_model(name, correction="none", **options)
    model.task = task
    return model


def pad_events(model, cascades, window):
    """Return the padded events of `cascades`, which must fit in one chunk."""
    ((_, events),) = model.iter_chunks(Task(window, 2 * window).cut(cascades))
    return events


def create_parameters(**values):
    """Create the named parameters of a single cascade."""
    return {name: to_tensor([value]) for name, value in values.items()}


def simulate_branching_process(rng, root_children, branching, sample_delays, end_time):
    """Simulate the event times of one Hawkes cascade, generation by generation."""
    times = [np.zeros(1)]
    generation = sample_delays(rng.poisson(root_children))
    generation = generation[generation < end_time]
    while len(generation):
        times.append(generation)
        parent_times = generation.repeat(rng.poisson(branching, len(generation)))
        generation = parent_times + sample_delays(len(parent_times))
        generation = generation[generation < end_time]
    return np.sort(np.concatenate(times))


def simulate_reinforced_process(rng, compute_reinforcement, invert_ageing, total_ageing):
    """Simulate a birth process with the rate `compute_reinforcement(k)`, by time rescaling.

    `invert_ageing` maps the integral of the ageing function to a time, and `total_ageing` is the
    value of that integral at the end of the simulation.
    """
    rates = compute_reinforcement(np.arange(MAX_SIMULATED_EVENTS))
    rescaled_times = np.cumsum(rng.exponential(size=MAX_SIMULATED_EVENTS) / rates)
    return np.append(0, invert_ageing(rescaled_times[rescaled_times < total_ageing]))
