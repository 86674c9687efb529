"""The interface of a prediction target."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.ids import create_id_series
from cascnet.tasks.observed import Examples, Observed

if TYPE_CHECKING:
    import polars


class Evaluation(NamedTuple):
    """The result of evaluating a model on labeled examples.

    Attributes:
        metrics: The value of each metric.
        build_table: Returns the predictions beside their labels. Only this call needs Polars.
    """

    metrics: dict[str, Any]
    build_table: Callable[[], "polars.DataFrame"]


@dataclass(frozen=True, eq=False)
class PredictionInputs:
    """The cascades of a file, of which only some may be eligible for a forecast.

    Attributes:
        observed: The eligible cascades.
        indices: Index in the file of each eligible cascade, `[eligible_count]`.
        ids: ID of each cascade of the file, `[cascade_count]`.
        size: Number of observed events, `[cascade_count]`.
        window: The seconds that were observed of each cascade, `[cascade_count]`.
        status: "ok", or the reason why a forecast is missing or limited, `[cascade_count]`.
        sizes: Final sizes for which to report the probability of reaching them.
        top: Number of users to list for each cascade, if the user stated it.
    """

    observed: Observed
    indices: Array
    ids: Array
    size: Array
    window: Array
    status: Array
    sizes: tuple[int, ...] = ()
    top: int | None = None

    @classmethod
    def from_observed(cls, observed: Observed) -> "PredictionInputs":
        """Create inputs in which every cascade is eligible."""
        status = np.full(len(observed), "ok", object)
        indices = np.arange(len(observed))
        return cls(observed, indices, observed.ids, observed.size, observed.window, status)

    def take(self, mask: Array) -> "PredictionInputs":
        """Return the inputs of the cascades in `mask`, `[cascade_count]`."""
        is_selected = mask[self.indices]
        return replace(
            self,
            observed=self.observed.take(is_selected),
            indices=np.cumsum(mask)[self.indices[is_selected]] - 1,
            ids=self.ids[mask],
            size=self.size[mask],
            window=self.window[mask],
            status=self.status[mask],
        )

    def scatter_values(self, values: Array) -> Array:
        """Expand `[eligible_count, ...]` to `[cascade_count, ...]`, filling with NaN."""
        result = np.full((len(self.ids), *values.shape[1:]), np.nan)
        result[self.indices] = values
        return result

    def merge_status(self, forecast_status: Array) -> list[str]:
        """Return the status of each cascade, taking the forecast's where the input's is "ok"."""
        status = self.status.copy()
        input_status = status[self.indices]
        status[self.indices] = np.where(input_status == "ok", forecast_status, input_status)
        return status.tolist()

    def build_table(self) -> "polars.DataFrame":
        """Return the columns `cascade`, `observed` and `status`."""
        import polars

        return polars.DataFrame(
            {
                "cascade": create_id_series(self.ids),
                "observed": self.size,
                "status": self.status.tolist(),
            }
        )


class Target(ABC):
    """What a task predicts.

    Attributes:
        summary_metrics: The metrics that score tables show. The first one ranks runs.
        selection_metric: The validation metric by which a search selects settings.
        minimized_metrics: The metrics for which lower is better.
        maximized_metrics: The metrics for which higher is better.
        is_user_level: Whether forecasts concern individual users or their communities.
        observes_full_cascade: Whether the window covers all events of each cascade.
    """

    summary_metrics: ClassVar[tuple[str, ...]]
    selection_metric: ClassVar[str]
    minimized_metrics: ClassVar[frozenset[str]]
    maximized_metrics: ClassVar[frozenset[str]]
    is_user_level: ClassVar[bool] = False
    observes_full_cascade: ClassVar[bool] = False

    @abstractmethod
    def evaluate_model(self, model: Any, examples: Examples) -> Evaluation:
        """Forecast `examples` with `model`, and compare the forecasts with their labels."""

    @abstractmethod
    def build_table(self, model: Any, inputs: PredictionInputs) -> "polars.DataFrame":
        """Forecast `inputs` with `model`, and return the table that `Model.predict` returns."""

    @staticmethod
    @abstractmethod
    def compute_terms(table: "polars.DataFrame") -> dict[str, Array]:
        """Return the terms of each metric that is a mean over the rows of an evaluation table.

        A term is NaN in the rows for which its metric is undefined.
        """


def summarize_statuses(status: Array) -> dict[str, Any]:
    """Return the number of cascades with each status, and the fraction that used a fallback."""
    counts = Counter(status.tolist())
    fallback_count = sum(count for name, count in counts.items() if name.startswith("fallback"))
    return {"statuses": dict(counts), "fallback_share": fallback_count / len(status)}


def join_details(table: "polars.DataFrame", details: "polars.DataFrame") -> "polars.DataFrame":
    """Repeat each row of `table` for the rows of `details` whose `cascade_index` refers to it.

    A row without any details occurs once, with nulls.
    """
    indexed_table = table.with_columns(cascade_index=np.arange(len(table)))
    joined = indexed_table.join(details, "cascade_index", "left", maintain_order="left_right")
    return joined.drop("cascade_index")
