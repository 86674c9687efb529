"""The forecasts of a fitted process at other horizons than its task's."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from cascnet.data.arrays import Array
from cascnet.features.timing import get_recorded_durations
from cascnet.models.point_process._padded_events import PaddedEvents
from cascnet.tasks.forecast import Forecast
from cascnet.tasks.metrics import QUANTILES
from cascnet.tasks.observed import Observed


class Process(Protocol):
    """The part of a `GenerativeModel` that `compute_forecast_curve` uses."""

    has_quantiles: bool

    def iter_chunks(self, observed: Observed) -> Iterator[tuple[Array, PaddedEvents]]: ...

    def to_model_time(self, observed: Observed, delays: Array) -> Tensor: ...

    def expected(
        self, parameters: dict[str, Tensor], events: PaddedEvents, until: Tensor
    ) -> Tensor: ...

    def compute_growth_quantiles(
        self, parameters: dict[str, Tensor], events: PaddedEvents, growth: Tensor
    ) -> Tensor: ...


def compute_forecast_curve(
    process: Process,
    observed: Observed,
    forecast: Forecast,
    parameters: dict[str, Array],
    factors: Array,
    horizons: Array,
    max_growth: Array,
) -> list[Forecast]:
    """Return a forecast for each row of `horizons`, from parameters that are already fitted.

    Args:
        process: The model.
        observed: The cascades.
        forecast: The model's forecast at `observed.horizon`, which is returned for that horizon.
        parameters: The fitted parameters by name, each `[cascade_count]`.
        factors: The correction, which is NaN for a fallback, `[cascade_count]`.
        horizons: Seconds since the root, not below the recorded part of the window,
            `[horizon_count, cascade_count]`.
        max_growth: The limit of an extrapolated growth, `[cascade_count]`.
    """
    growth, quantiles = _compute_expected_growth(process, observed, parameters, horizons)
    growth = (factors * growth).clip(0, max_growth)
    # The fallback predicts a single horizon, so its growth is proportional to log time.
    recorded_durations = get_recorded_durations(observed)
    start_delays = np.where(recorded_durations > 0, recorded_durations, observed.window)
    log_horizon_ratio = np.log(observed.horizon / start_delays)
    log_horizon_ratio[log_horizon_ratio == 0] = np.inf  # A window of events can reach the horizon.
    fractions = np.log(np.maximum(horizons / start_delays, 1)) / log_horizon_ratio
    growth = np.where(np.isnan(growth), fractions * forecast.growth, growth)
    is_after_window = horizons > start_delays
    is_task_horizon = horizons == observed.horizon
    growth = np.where(is_task_horizon, forecast.growth, is_after_window * growth)
    if forecast.quantiles is None:
        return [Forecast(values, forecast.status) for values in growth]

    quantiles = factors[:, None] * quantiles
    has_distribution = np.isfinite(quantiles).all(2) & is_after_window
    quantiles = np.where(
        has_distribution[..., None], quantiles.clip(0, max_growth[:, None]), growth[..., None]
    )
    quantiles = np.where(is_task_horizon[..., None], forecast.quantiles, quantiles)
    return [Forecast(growth[row], forecast.status, quantiles[row]) for row in range(len(growth))]


@torch.no_grad()
def _compute_expected_growth(
    process: Process, observed: Observed, parameters: dict[str, Array], horizons: Array
) -> tuple[Array, Array]:
    """Return the uncorrected growth in the shape of `horizons`, and its quantiles if any."""
    growth = np.empty(horizons.shape)
    quantiles = np.empty((*horizons.shape, len(QUANTILES) if process.has_quantiles else 0))
    for indices, events in process.iter_chunks(observed):
        tensors = {name: events.to_tensor(values[indices]) for name, values in parameters.items()}
        for row, delays in enumerate(horizons[:, indices]):
            until = process.to_model_time(events.observed, delays)
            chunk_growth = process.expected(tensors, events, until).clamp(min=0)
            growth[row, indices] = chunk_growth.cpu().numpy()
            if process.has_quantiles:
                chunk_quantiles = process.compute_growth_quantiles(tensors, events, chunk_growth)
                quantiles[row, indices] = chunk_quantiles.cpu().numpy()
    return growth, quantiles
