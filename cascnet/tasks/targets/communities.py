"""Regression of the growth within each community of users."""

from typing import TYPE_CHECKING, Protocol, override

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.ids import create_id_series
from cascnet.tasks.forecast import CommunityForecast
from cascnet.tasks.metrics import average_terms, compute_growth_terms
from cascnet.tasks.observed import Examples, Observed
from cascnet.tasks.targets.base import Evaluation, PredictionInputs, Target, join_details
from cascnet.tasks.targets.growth import GrowthTarget

if TYPE_CHECKING:
    import polars


class CommunityForecaster(Protocol):
    """The part of a model that `CommunityTarget` uses."""

    def forecast_communities(self, observed: Observed) -> CommunityForecast: ...

    def count_community_growth(self, examples: Examples) -> Array: ...


class CommunityTarget(Target):
    """The growth of each cascade in each community. Its tables have one row for each pair."""

    summary_metrics = ("msle", "n")
    selection_metric = "msle"
    minimized_metrics = frozenset({"msle", "male"})
    maximized_metrics = frozenset()
    is_user_level = True

    @override
    def evaluate_model(self, model: CommunityForecaster, examples: Examples) -> Evaluation:
        forecast = model.forecast_communities(examples.observed)
        growth = model.count_community_growth(examples).ravel()
        terms = compute_growth_terms(
            forecast.growth.ravel(), growth, forecast.observed_counts.ravel().clip(min=1)
        )

        def build_labeled_table() -> "polars.DataFrame":
            ids = create_id_series(examples.observed.ids.repeat(len(forecast.names)))
            table = _format_forecast(forecast).with_columns(growth=growth)
            return table.insert_column(0, ids.alias("cascade"))

        metrics = average_terms({name: terms[name] for name in ("msle", "male")})
        metrics |= {"n": len(growth), "statuses": {"ok": len(examples)}}
        return Evaluation(metrics, build_labeled_table)

    @override
    def build_table(
        self, model: CommunityForecaster, inputs: PredictionInputs
    ) -> "polars.DataFrame":
        forecast = model.forecast_communities(inputs.observed)
        cascade_indices = inputs.indices.repeat(len(forecast.names))
        details = _format_forecast(forecast).with_columns(cascade_index=cascade_indices)
        return join_details(inputs.build_table().drop("observed"), details)

    @staticmethod
    @override
    def compute_terms(table: "polars.DataFrame") -> dict[str, Array]:
        return GrowthTarget.compute_terms(table)


def _format_forecast(forecast: CommunityForecast) -> "polars.DataFrame":
    import polars

    community_indices = np.tile(np.arange(len(forecast.names)), len(forecast.growth))
    return polars.DataFrame(
        {
            "community": polars.Series(forecast.names).gather(community_indices),
            "observed": forecast.observed_counts.ravel(),
            "predicted_growth": forecast.growth.ravel(),
        }
    )
