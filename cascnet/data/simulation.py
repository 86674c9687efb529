"""Simulation of cascades as a self-exciting process on a heavy-tailed follower graph."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cascnet.data.arrays import Array, compute_offsets, find_sorted_keys
from cascnet.data.cascades import Cascades
from cascnet.data.coverage import Coverage
from cascnet.data.ids import encode_ids
from cascnet.data.timestamps import DAY, HOUR, parse_timestamp
from cascnet.data.trees import assemble_cascades
from cascnet.data.user_graph import UserGraph
from cascnet.utils.config import (
    Config,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)
from cascnet.utils.errors import CascnetError

START_TIMESTAMP = parse_timestamp("2024-01-01")
# The limit on each of the numbers of cascades, users and events.
MAX_SIMULATION_SIZE = 20_000_000
PEAK_ACTIVITY_HOUR = 20
# The time constant of the exponential decay of the reshare probability with the item's age.
INTEREST_DECAY_SECONDS = 1.5 * DAY


@dataclass(frozen=True)
class SimulationConfig(Config):
    """The options of the simulator, `data.simulate.*` in a config.

    Attributes:
        cascades: The number of items that are published.
        users: The number of users.
        days: The length of the publication period. Each cascade is simulated until extinction.
        appeal: The probability that a follower reshares a new item of median quality.
        traits: The heterogeneity of the users' influence and susceptibility. 0 disables it.
        graph: Whether to attach the follower graph to the cascades.
        seed: The random seed. The same seed gives the same cascades.
    """

    section = "data.simulate"

    cascades: PositiveInt = 3000
    users: PositiveInt = 50_000
    days: PositiveFloat = 60.0
    appeal: PositiveFloat = 0.015
    traits: NonNegativeFloat = 0.0
    graph: bool = False
    seed: NonNegativeInt = 0


@dataclass(frozen=True)
class _FollowerGraph:
    """The followers of user `u` are `follower_indices[ptr[u]:ptr[u + 1]]`."""

    follower_counts: Array
    ptr: Array
    follower_indices: Array

    @classmethod
    def generate_random(cls, user_count: int, rng: np.random.Generator) -> Self:
        """Sample Pareto follower counts. Active users follow, and so reshare, the most."""
        uncapped_counts = 6 * (1 + rng.pareto(1.2, user_count))
        follower_counts = np.minimum(uncapped_counts, user_count / 5 + 1).astype(int)
        ptr = compute_offsets(follower_counts)
        activity = rng.lognormal(0, 1, user_count)
        follower_indices = rng.choice(user_count, ptr[-1], p=activity / activity.sum())
        return cls(follower_counts, ptr, follower_indices)

    def sample_followers(self, user_indices: Array, rng: np.random.Generator) -> Array:
        """Sample one follower of each user uniformly."""
        edge_indices = self.ptr[user_indices] + rng.integers(self.follower_counts[user_indices])
        return self.follower_indices[edge_indices]


class _LatentVariables(NamedTuple):
    """The variables that are sampled before any cascade spreads.

    Attributes:
        publication_times: Unix seconds in ascending order, `[cascade_count]`.
        quality: The base probability of a reshare, `[cascade_count]`.
        median_reaction_seconds: The median delay from a parent to its child, `[cascade_count]`.
        influence: The factor on the probability that a user's followers reshare, `[user_count]`.
        susceptibility: The factor on the probability that a user reshares, `[user_count]`.
    """

    publication_times: Array
    quality: Array
    median_reaction_seconds: Array
    influence: Array
    susceptibility: Array


class _EventColumns(NamedTuple):
    """Simulated events as columns of shape `[event_count]`. A root is its own parent."""

    cascade_indices: Array
    timestamps: Array
    user_indices: Array
    parent_user_indices: Array


def simulate(cascades: int = SimulationConfig.cascades, **options: float) -> Cascades:
    """Simulate cascades on a social platform. Most of them stay small.

    Args:
        cascades: The number of cascades.
        **options: The other fields of `SimulationConfig`.
    """
    config = SimulationConfig.from_dict({"cascades": cascades, **options})
    if max(config.cascades, config.users) > MAX_SIMULATION_SIZE:
        raise CascnetError(
            f"A simulation can have at most {MAX_SIMULATION_SIZE:,} cascades and users, got "
            f"cascades={config.cascades} and users={config.users}."
        )
    rng = np.random.default_rng(config.seed)
    graph = _FollowerGraph.generate_random(config.users, rng)
    events = _simulate_events(config, graph, rng)

    # The IDs are strings, so that they cannot collide with the integer IDs of real users.
    included_users = np.arange(config.users) if config.graph else np.unique(events.user_indices)
    user_ids = np.array([f"simulated-{index}" for index in included_users.tolist()], object)
    user_keys = encode_ids(user_ids)
    result = assemble_cascades(
        np.arange(config.cascades),
        events.cascade_indices,
        events.timestamps.round(),
        user=user_keys[np.searchsorted(included_users, events.user_indices)],
        parent_user=user_keys[np.searchsorted(included_users, events.parent_user_indices)],
        followers=graph.follower_counts[events.user_indices],
    )
    if config.graph:
        followee_keys = np.repeat(user_keys, graph.follower_counts)
        user_graph = UserGraph.from_edges(followee_keys, user_keys[graph.follower_indices], "given")
        result = replace(result, graph=user_graph, provides=(*result.provides, "graph"))
    return replace(
        result,
        text_users=user_ids,
        coverage=Coverage(follow_up=math.inf),
        source={"simulate": config.as_dict()},
    )


def _compute_online_fraction(timestamps: Array) -> Array:
    """Return the fraction of users online: 1 at `PEAK_ACTIVITY_HOUR`, and 0.1 12 hours later."""
    return 0.55 + 0.45 * np.cos(2 * np.pi * (timestamps - PEAK_ACTIVITY_HOUR * HOUR) / DAY)


def _sample_latent_variables(
    config: SimulationConfig, rng: np.random.Generator
) -> _LatentVariables:
    candidate_times = START_TIMESTAMP + rng.uniform(0, config.days * DAY, 4 * config.cascades)
    weights = _compute_online_fraction(candidate_times)
    times = rng.choice(candidate_times, config.cascades, replace=False, p=weights / weights.sum())
    quality = config.appeal * rng.lognormal(0, 0.7, config.cascades)
    median_reaction_seconds = rng.lognormal(np.log(HOUR / 2), 0.8, config.cascades)

    (trait_rng,) = rng.spawn(1)
    influence, susceptibility = trait_rng.random((2, config.users)) ** config.traits
    # Both traits have the mean 1 / (1 + traits), so this keeps the mean reshare probability.
    quality *= (1 + config.traits) ** 2
    return _LatentVariables(
        np.sort(times), quality, median_reaction_seconds, influence, susceptibility
    )


def _simulate_events(
    config: SimulationConfig, graph: _FollowerGraph, rng: np.random.Generator
) -> _EventColumns:
    """Simulate all cascades in parallel, one generation per iteration."""
    latents = _sample_latent_variables(config, rng)
    authors = rng.choice(config.users, config.cascades, p=graph.follower_counts / graph.ptr[-1])
    parents = _EventColumns(np.arange(config.cascades), latents.publication_times, authors, authors)
    generations = [parents]
    # A user adopts an item at most once. The keys of (cascade, user) pairs are kept sorted, because
    # a binary search is much faster than `np.isin`, which deduplicates them on every call.
    adoption_keys = parents.cascade_indices * config.users + authors

    while len(parents.cascade_indices):
        candidate_counts = _sample_candidate_counts(parents, latents, graph, rng)
        if len(adoption_keys) + candidate_counts.sum() > MAX_SIMULATION_SIZE:
            raise CascnetError(
                f"The simulation exceeded {MAX_SIMULATION_SIZE:,} events. Use a lower value "
                f"than appeal={config.appeal}."
            )
        candidates = _sample_candidates(parents, candidate_counts, latents, graph, rng)
        candidate_keys = candidates.cascade_indices * config.users + candidates.user_indices

        online_fractions = _compute_online_fraction(candidates.timestamps)
        accept_probabilities = online_fractions * latents.susceptibility[candidates.user_indices]
        is_accepted = rng.random(len(candidate_keys)) < accept_probabilities
        is_new = find_sorted_keys(adoption_keys, candidate_keys) < 0
        accepted_indices = np.flatnonzero(is_accepted & is_new)
        new_keys, first_indices = np.unique(candidate_keys[accepted_indices], return_index=True)
        adopter_indices = accepted_indices[first_indices]

        parents = _EventColumns(*(column[adopter_indices] for column in candidates))
        generations.append(parents)
        adoption_keys = np.sort(np.concatenate([adoption_keys, new_keys]), kind="stable")
    return _EventColumns(*map(np.concatenate, zip(*generations, strict=True)))


def _sample_candidate_counts(
    parents: _EventColumns,
    latents: _LatentVariables,
    graph: _FollowerGraph,
    rng: np.random.Generator,
) -> Array:
    """Sample the number of candidate reshares of each event in `parents`."""
    age_seconds = parents.timestamps - latents.publication_times[parents.cascade_indices]
    interest = np.exp(-age_seconds / INTEREST_DECAY_SECONDS)
    follower_counts = graph.follower_counts[parents.user_indices]
    # The probability per follower decreases with the size of the audience.
    audience_factor = (follower_counts / 10) ** -0.15
    probabilities = latents.quality[parents.cascade_indices] * interest * audience_factor
    probabilities *= latents.influence[parents.user_indices]
    return rng.binomial(follower_counts, probabilities.clip(max=1))


def _sample_candidates(
    parents: _EventColumns,
    candidate_counts: Array,
    latents: _LatentVariables,
    graph: _FollowerGraph,
    rng: np.random.Generator,
) -> _EventColumns:
    """Sample the time and the user of each candidate reshare."""
    cascade_indices = parents.cascade_indices.repeat(candidate_counts)
    parent_user_indices = parents.user_indices.repeat(candidate_counts)
    reaction_factors = rng.lognormal(0, 1.5, len(cascade_indices))
    reaction_seconds = latents.median_reaction_seconds[cascade_indices] * reaction_factors
    return _EventColumns(
        cascade_indices=cascade_indices,
        timestamps=parents.timestamps.repeat(candidate_counts) + reaction_seconds,
        user_indices=graph.sample_followers(parent_user_indices, rng),
        parent_user_indices=parent_user_indices,
    )
