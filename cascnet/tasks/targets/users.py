"""Prediction of individual users: the next one, or all who adopt by the horizon."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, override

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.ids import create_id_series
from cascnet.tasks.forecast import Forecast, UserRanking
from cascnet.tasks.metrics import average_terms
from cascnet.tasks.observed import Examples, Observed
from cascnet.tasks.targets.base import Evaluation, PredictionInputs, Target, join_details
from cascnet.tasks.targets.growth import GrowthForecaster, GrowthTarget

if TYPE_CHECKING:
    import polars

DEFAULT_TOP_COUNT = 10
HITS_CUTOFFS = (1, 10, 50, 100)
MAP_CUTOFFS = (10, 50, 100)


class NextUserRanks(NamedTuple):
    """The rank that each adopter had just before adopting. All fields are `[adoption_count]`.

    Attributes:
        cascade_indices: Index of the cascade.
        prefix_lengths: Number of earlier adopters.
        ranks: Rank from 1, or NaN for a user who cannot be ranked.
        is_unknown: Whether the user is outside the model's vocabulary.
    """

    cascade_indices: Array
    prefix_lengths: Array
    ranks: Array
    is_unknown: Array


class AdopterCounts(NamedTuple):
    """The outcome of predicting each cascade's adopters. All fields are `[cascade_count]`.

    Attributes:
        picks: Number of predicted adopters.
        hits: Number of predicted adopters who did adopt.
        adopters: Number of users who adopted between the window and the horizon.
        candidates: Number of users who could have adopted, including all who did.
    """

    picks: Array
    hits: Array
    adopters: Array
    candidates: Array


class UserRanker(GrowthForecaster, Protocol):
    """The part of a model that `NextUserTarget` and `AdopterTarget` use."""

    def rank_users(self, observed: Observed, counts: Array) -> UserRanking: ...

    def rank_next_users(self, observed: Observed, max_users: int) -> NextUserRanks: ...

    def estimate_adopter_counts(self, observed: Observed, forecast: Forecast) -> Array: ...

    def count_hits(self, ranking: UserRanking, examples: Examples) -> AdopterCounts: ...

    def get_user_ids(self, user_indices: Array) -> "polars.Series": ...


@dataclass(frozen=True)
class NextUserTarget(Target):
    """The next adopter, after each of the first `max_users` adopters of a cascade."""

    summary_metrics = ("hits@10", "map@10", "hits@50", "hits@100", "map@100", "n")
    selection_metric = "hits@10"
    minimized_metrics = frozenset()
    maximized_metrics = frozenset(
        [f"hits@{k}" for k in HITS_CUTOFFS] + [f"map@{k}" for k in MAP_CUTOFFS]
    )
    is_user_level = True
    observes_full_cascade = True

    max_users: int

    @override
    def evaluate_model(self, model: UserRanker, examples: Examples) -> Evaluation:
        result = model.rank_next_users(examples.observed, self.max_users)
        metrics = average_terms(
            compute_ranking_terms(result.ranks) | {"unknown_share": result.is_unknown.astype(float)}
        )

        def build_labeled_table() -> "polars.DataFrame":
            import polars

            columns = {
                "cascade": create_id_series(examples.observed.ids[result.cascade_indices]),
                "observed": result.prefix_lengths,
                "rank": result.ranks,
            }
            return polars.DataFrame(columns, nan_to_null=True)

        metrics |= {"n": len(result.ranks), "statuses": {"ok": len(examples)}}
        return Evaluation(metrics, build_labeled_table)

    @override
    def build_table(self, model: UserRanker, inputs: PredictionInputs) -> "polars.DataFrame":
        counts = np.full(len(inputs.observed), inputs.top or DEFAULT_TOP_COUNT)
        return join_details(inputs.build_table(), _build_ranking_table(model, inputs, counts))

    @staticmethod
    @override
    def compute_terms(table: "polars.DataFrame") -> dict[str, Array]:
        return compute_ranking_terms(table["rank"].to_numpy())


class AdopterTarget(Target):
    """The set of users who adopt between the window and the horizon, and the growth."""

    summary_metrics = (
        "detection_rate",
        "false_positive_rate",
        "msle",
        "accuracy",
        "precision",
        "n",
    )
    selection_metric = "detection_rate"
    minimized_metrics = GrowthTarget.minimized_metrics | {"false_positive_rate"}
    maximized_metrics = GrowthTarget.maximized_metrics | {"detection_rate", "accuracy", "precision"}
    is_user_level = True

    @override
    def evaluate_model(self, model: UserRanker, examples: Examples) -> Evaluation:
        observed = examples.observed
        forecast = model.forecast(observed)
        ranking = model.rank_users(observed, model.estimate_adopter_counts(observed, forecast))
        counts = model.count_hits(ranking, examples)

        def build_labeled_table() -> "polars.DataFrame":
            table = GrowthTarget.build_labeled_table(forecast, examples)
            return table.with_columns(**counts._asdict())

        metrics = average_terms(compute_detection_terms(counts))
        metrics |= GrowthTarget.compute_metrics(forecast, examples)
        return Evaluation(metrics, build_labeled_table)

    @override
    def build_table(self, model: UserRanker, inputs: PredictionInputs) -> "polars.DataFrame":
        forecast = GrowthTarget.forecast_growth(model, inputs.observed)
        if inputs.top:
            counts = np.full(len(inputs.observed), inputs.top)
        else:
            counts = model.estimate_adopter_counts(inputs.observed, forecast)
        table = GrowthTarget.format_forecast(forecast, inputs)
        return join_details(table, _build_ranking_table(model, inputs, counts))

    @staticmethod
    @override
    def compute_terms(table: "polars.DataFrame") -> dict[str, Array]:
        counts = AdopterCounts(*(table[name].to_numpy() for name in AdopterCounts._fields))
        return GrowthTarget.compute_terms(table) | compute_detection_terms(counts)


def compute_ranking_terms(ranks: Array) -> dict[str, Array]:
    """Return the terms of hits@k and map@k. The rank NaN counts as beyond every cutoff."""
    terms = {f"hits@{k}": (ranks <= k).astype(float) for k in HITS_CUTOFFS}
    return terms | {f"map@{k}": np.where(ranks <= k, 1 / ranks, 0) for k in MAP_CUTOFFS}


def compute_detection_terms(counts: AdopterCounts) -> dict[str, Array]:
    """Return the rates of each cascade, with NaN where the denominator is 0."""
    false_positive_counts = counts.picks - counts.hits
    false_negative_counts = counts.adopters - counts.hits
    error_counts = false_positive_counts + false_negative_counts
    negative_counts = counts.candidates - counts.adopters
    return {
        "detection_rate": _compute_rate(counts.hits, counts.adopters),
        "false_positive_rate": _compute_rate(false_positive_counts, negative_counts),
        "accuracy": 1 - _compute_rate(error_counts, counts.candidates),
        "precision": _compute_rate(counts.hits, counts.picks),
    }


def _compute_rate(numerator: Array, denominator: Array) -> Array:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _build_ranking_table(
    model: UserRanker, inputs: PredictionInputs, counts: Array
) -> "polars.DataFrame":
    """Return one row for each of the top `counts` users of each eligible cascade."""
    import polars

    ranking = model.rank_users(inputs.observed, counts)
    owners = ranking.users.segment_indices
    return polars.DataFrame(
        {
            "cascade_index": inputs.indices[owners],
            "rank": 1 + np.arange(len(owners)) - ranking.users.ptr[owners],
            "user": model.get_user_ids(ranking.users.values),
            "score": ranking.scores,
        }
    )
