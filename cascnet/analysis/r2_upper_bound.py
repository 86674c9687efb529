"""The upper bound on the R² of any predictor of cascade size, estimated by simulation.

This follows Martin, Hofman, Sharma, Anderson and Watts, "Exploring limits to prediction in complex
social systems" (WWW 2016).
"""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, override

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.outbreaks import (
    compute_excess_degrees,
    generate_scale_free_graph,
    simulate_outbreak_sizes,
)
from cascnet.data.user_graph import UserGraph
from cascnet.utils.config import (
    Config,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    create_count_rule,
)
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import track_progress

if TYPE_CHECKING:
    import polars

BOOTSTRAP_SAMPLE_COUNT = 200
MAX_OUTBREAK_COUNT = 200_000_000
MAX_TRANSMISSION_PROBABILITY = 1 - 1e-9


@dataclass(frozen=True)
class CeilingConfig(Config):
    """The options of `ceiling`. An item is a seed user and a quality, its reproduction number.

    Attributes:
        r0: The mean qualities to simulate.
        spreads: The standard deviations of quality across items, as fractions of `r0`.
        errors: The standard deviations of the predictor's error in quality, as fractions of `r0`.
        items: The number of items.
        runs: The number of outbreaks simulated per item.
        process: The contagion process: independent cascade or SIR.
        starts: Whether seed users are sampled in proportion to their follower count, or uniformly.
        users, exponent, max_degree: The parameters of the scale-free graph that is generated if no
            graph is provided.
        seed: The random seed.
    """

    section = ""

    r0: tuple[PositiveFloat, ...] = (0.1, 0.2, 0.3, 0.5)
    spreads: tuple[NonNegativeFloat, ...] = (0.1, 0.2, 0.3, 0.5)
    errors: tuple[NonNegativeFloat, ...] = (0.1, 0.2, 0.3, 0.5)
    items: Annotated[int, create_count_rule(10**6)] = 2000
    runs: Annotated[int, create_count_rule(10**5)] = 100
    process: Literal["ic", "sir"] = "ic"
    starts: Literal["degree", "uniform"] = "degree"
    users: Annotated[int, create_count_rule(20_000_000)] = 200_000
    exponent: PositiveFloat = 2.05
    max_degree: Annotated[int, create_count_rule(10**6)] = 1000
    seed: NonNegativeInt = 0

    @override
    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.items, self.runs) < 2 or self.items * self.runs > MAX_OUTBREAK_COUNT:
            raise CascnetError(
                "items and runs must be at least 2, and their product at most "
                f"{MAX_OUTBREAK_COUNT:,}; got items={self.items} and runs={self.runs}."
            )


class _QualityNoise(NamedTuple):
    """One entry of `spreads` and one of `errors`, as fractions of `r0`."""

    quality_std: float = 0.0
    error_std: float = 0.0


def ceiling(graph: UserGraph | str | None = None, **options: Any) -> "polars.DataFrame":
    """Estimate the upper bound on R² by simulating each of many items repeatedly.

    Args:
        graph: A follower graph or the path of its file. The default is a scale-free graph.
        options: The fields of `CeilingConfig`.

    Returns:
        For each `r0`, one row without spread or error, one row per spread, and one row per error.
        `r2` is the score of a predictor that knows the seed user and, up to the error, the quality.
        `r2_low` and `r2_high` bound its 95% bootstrap interval over items. `r2_log` is the score
        for the log of the size, and `r2_seed_only` is that of a predictor that ignores quality.
    """
    import polars

    config = CeilingConfig.from_dict(options)
    if graph is None:
        graph = generate_scale_free_graph(
            config.users, config.exponent, config.max_degree, config.seed
        )
    elif not isinstance(graph, UserGraph):
        from cascnet.data.readers.edges import read_graph

        graph = read_graph(graph)[0]

    mean_excess_degree = compute_excess_degrees(graph).mean() if len(graph) else 0
    max_r0 = max(config.r0, default=0)
    if max_r0 >= mean_excess_degree:
        raise CascnetError(
            f"r0 must be below {mean_excess_degree:.3g}, the mean excess degree of the graph; "
            f"got r0={max_r0:g}."
        )

    noise_levels = [
        _QualityNoise(),
        *(_QualityNoise(quality_std=std) for std in config.spreads),
        *(_QualityNoise(error_std=std) for std in config.errors),
    ]
    scenarios = list(product(config.r0, dict.fromkeys(noise_levels)))
    rows = []
    with track_progress("Simulating", len(scenarios)) as advance:
        for r0, noise in scenarios:
            scores = _evaluate_scenario(config, graph, r0 / mean_excess_degree, noise)
            rows.append({"r0": r0, "spread": noise.quality_std, "error": noise.error_std} | scores)
            advance()
    return polars.DataFrame(rows).fill_nan(None)


def estimate_r2(
    sizes: Array, predictor_sizes: Array | None = None, item_indices: Array | slice = slice(None)
) -> Array:
    """Estimate 1 - E[Var(size | item)] / Var(size), or NaN where the sizes are constant.

    Args:
        sizes: Simulated sizes, `[item_count, run_count]`.
        predictor_sizes: Sizes of the same shape, simulated with the predictor's estimates of
            quality. Their mean is then the prediction. The sampling variance of that mean is
            subtracted from the error, because a predictor could simulate without limit.
        item_indices: The items to include. Leading dimensions give separate estimates.
    """
    item_means = sizes.mean(1)
    item_variances = sizes.var(1)
    if predictor_sizes is None:
        squared_errors = sizes.var(1, ddof=1)
    else:
        squared_errors = item_variances + (item_means - predictor_sizes.mean(1)) ** 2
        squared_errors -= predictor_sizes.var(1, ddof=1) / sizes.shape[1]
    total_variance = item_variances[item_indices].mean(-1) + item_means[item_indices].var(-1)
    total_variance = np.where(total_variance > 0, total_variance, np.nan)
    return 1 - squared_errors[item_indices].mean(-1) / total_variance


def _evaluate_scenario(
    config: CeilingConfig, graph: UserGraph, transmission_probability: float, noise: _QualityNoise
) -> dict[str, float]:
    """Return the R² columns for one mean `transmission_probability` and one noise level."""
    rng = np.random.default_rng(config.seed)
    shape = (config.items, config.runs)
    degrees = np.diff(graph.ptr)
    user_probabilities = degrees / degrees.sum() if config.starts == "degree" else None
    seed_users = np.repeat(rng.choice(len(graph), config.items, p=user_probabilities), config.runs)

    def simulate_sizes(relative_qualities: Array) -> Array:
        probabilities = np.broadcast_to(transmission_probability * relative_qualities, shape)
        probabilities = probabilities.clip(0, MAX_TRANSMISSION_PROBABILITY).ravel()
        seed = int(rng.integers(2**62))
        sizes = simulate_outbreak_sizes(
            graph, seed_users, probabilities, config.process == "sir", seed
        )
        return sizes.reshape(shape).astype(float)

    qualities = _sample_positive_normal(noise.quality_std, (config.items, 1), rng)
    sizes = simulate_sizes(qualities)
    predictor_sizes = None
    log_predictor_sizes = None
    if noise.error_std:
        estimated_qualities = qualities + rng.normal(0, noise.error_std, qualities.shape)
        predictor_sizes = simulate_sizes(estimated_qualities)
        log_predictor_sizes = np.log(predictor_sizes)

    bootstrap_indices = rng.integers(config.items, size=(BOOTSTRAP_SAMPLE_COUNT, config.items))
    low, high = np.quantile(estimate_r2(sizes, predictor_sizes, bootstrap_indices), [0.025, 0.975])

    # If quality is resampled for every run, an item identifies only the seed user.
    seed_only_sizes = sizes
    if noise.quality_std:
        seed_only_sizes = simulate_sizes(_sample_positive_normal(noise.quality_std, shape, rng))
    return {
        "r2": float(estimate_r2(sizes, predictor_sizes)),
        "r2_low": float(low),
        "r2_high": float(high),
        "r2_log": float(estimate_r2(np.log(sizes), log_predictor_sizes)),
        "r2_seed_only": float(estimate_r2(seed_only_sizes)),
    }


def _sample_positive_normal(std: float, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Sample from Normal(1, `std`) truncated at 0, by inverting its distribution function."""
    from scipy.special import ndtr, ndtri

    if not std:
        return np.ones(shape)
    return 1 + std * ndtri(rng.uniform(ndtr(-1 / std), 1, shape))
