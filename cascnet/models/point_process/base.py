"""The base class of the generative models: chunked fitting, correction and fallback."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, override

import numpy as np
import torch
from torch import Tensor

from cascnet.data.arrays import Array
from cascnet.data.cascades import Cascades
from cascnet.data.reading import as_cascades
from cascnet.features.activity import estimate_hourly_activity, integrate_activity
from cascnet.features.timing import get_recorded_durations
from cascnet.models.base import Model
from cascnet.models.point_process._correction import Correction, CorrectionForm
from cascnet.models.point_process._extrapolation import compute_forecast_curve
from cascnet.models.point_process._padded_events import PaddedEvents, group_by_cost
from cascnet.models.point_process._padded_intervals import PaddedIntervals, pad_interval_edges
from cascnet.models.point_process._tables import (
    build_cascade_table,
    build_delay_table,
    parse_delays,
)
from cascnet.nn.least_squares import fit_least_squares_line
from cascnet.tasks.forecast import Forecast
from cascnet.tasks.metrics import QUANTILES, compute_msle
from cascnet.tasks.observed import Examples, Observed
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import track_progress

if TYPE_CHECKING:
    import polars

# In padded tensor elements: large enough to amortize each operation, small enough for the cache.
CHUNK_SIZE_BY_DEVICE = {"cpu": 2**19, "cuda": 2**23}
MAX_PRIOR_SAMPLE_SIZE = 2000
MAX_GROWTH = 1e9
# The sizes of a count table can exceed `MAX_GROWTH`, so its limit is at least this many times each.
MAX_RELATIVE_GROWTH = 1e4

Parameters = dict[str, Tensor]


class Estimate(NamedTuple):
    """The result of fitting a batch of cascades.

    Attributes:
        parameters: The fitted parameters by name, each `[cascade_count]`.
        statuses: A Boolean mask per status. Later entries take precedence. A cascade whose status
            starts with `fallback` receives the forecast of the log-linear model.
    """

    parameters: Parameters
    statuses: dict[str, Tensor]


class _FitResults(NamedTuple):
    """The uncorrected fits of all chunks, on the host. `growth` is NaN for a fallback."""

    parameters: dict[str, Array]
    status: Array
    growth: Array
    quantiles: Array | None

    @property
    def valid_mask(self) -> Array:
        return ~np.isnan(self.growth)


class GenerativeModel(Model):
    """A process that is fitted to each cascade, in float64 batches on the model's device.

    A subclass implements `estimate` and `expected`. It overrides `fit_priors` if it has parameters
    that all cascades share. Unless stated otherwise, times are in observation windows. A
    subclass that sets `supports_counts` reads `PaddedEvents.intervals`, and forecasts from the end
    of the last one.

    Args:
        correction: The form of the factor that is applied to the expected growth.
        clock: Whether time is rescaled by the hourly activity of the training data.

    Attributes:
        resolution: The time resolution of the training data, in windows.
        activity: The hourly activity. Empty without `clock`, or without absolute training times.
        fallback: The intercept and slope of the log-linear model that replaces failed fits.
        log_parameters: The parameters that are logarithms, which an embedding does not transform.
    """

    needs_times = True
    log_parameters: tuple[str, ...] = ()

    resolution: Tensor
    activity: Tensor
    fallback: Tensor

    def __init__(self, *, correction: CorrectionForm = "power", clock: bool = False) -> None:
        super().__init__()
        self.use_activity_clock = clock
        self.correction = Correction(correction)
        self.set_buffers(resolution=1e-4, activity=[], fallback=[0, 1])

    @property
    def needs_timestamps(self) -> bool:
        """Whether forecasts depend on the time of day, and so require absolute times."""
        return len(self.activity) > 0

    @abstractmethod
    def estimate(self, events: PaddedEvents) -> Estimate:
        """Fit the process to each cascade of `events`."""

    @abstractmethod
    def expected(self, parameters: Parameters, events: PaddedEvents, until: Tensor) -> Tensor:
        """Return each cascade's expected number of events from `events.end_times` to `until`."""

    def compute_growth_quantiles(
        self, parameters: Parameters, events: PaddedEvents, growth: Tensor
    ) -> Tensor:
        """Return the `QUANTILES` of a count with the mean `growth`, if `has_quantiles` is set."""
        raise NotImplementedError

    def fit_priors(self, train: Examples) -> None:
        """Fit the priors, and any other parameters that all cascades share."""

    def estimate_memory_cost(self, lengths: Array) -> Array:
        """Return the number of tensor elements used to fit and forecast each cascade."""
        return lengths + 64

    def set_buffers(self, **values: Any) -> None:
        """Register a float64 buffer for each keyword, or replace its value."""
        for name, value in values.items():
            self.register_buffer(name, torch.as_tensor(value, dtype=torch.float64).to(self.device))

    def select_buffer_value(self, train: Examples, name: str, candidates: Sequence[float]) -> None:
        """Set the buffer `name` to the candidate with the lowest corrected training `msle`."""
        errors = []
        for candidate in candidates:
            self.set_buffers(**{name: candidate})
            errors.append(self._fit_correction(train))
        self.set_buffers(**{name: candidates[int(np.argmin(errors))]})

    @override
    def learn(self, train: Examples, val: Examples) -> None:
        observed = train.observed
        self.set_buffers(fallback=fit_least_squares_line(np.log2(observed.size), train.log_growth))
        gaps = np.diff(observed.elapsed)
        self.set_buffers(resolution=np.clip(gaps[gaps > 0].min(initial=1), 1e-6, 1e-2))
        if self.use_activity_clock and observed.has_timestamps:
            self.set_buffers(activity=estimate_hourly_activity(observed))
        stride = math.ceil(len(train) / MAX_PRIOR_SAMPLE_SIZE)
        with torch.no_grad():
            self.fit_priors(train.take(np.arange(0, len(train), stride)))
            self._fit_correction(train)

    @override
    def check_data(self, cascades: Cascades) -> None:
        super().check_data(cascades)
        if self.needs_timestamps and not cascades.has_timestamps:
            raise CascnetError(
                f"This {self.name} model depends on the time of day, so it needs absolute times, "
                "but the times in the data are relative to each root."
            )

    @override
    def report(self) -> dict[str, Any]:
        constants = {
            name: float(buffer)
            for name, buffer in self.named_buffers(recurse=False)
            if buffer.ndim == 0 and buffer.isfinite()
        }
        charts = {}
        if len(self.activity):
            charts["Daily rhythm"] = {
                "x": "hour (UTC) up to",
                "y": "activity",
                "values": self.activity.tolist(),
            }
        return {"constants": constants, "learned": charts}

    @override
    def forecast(self, observed: Observed) -> Forecast:
        with track_progress(f"Fitting {self.name}", len(observed)) as advance_progress:
            return self._build_forecast(observed, self._fit_cascades(observed, advance_progress))

    @override
    def embed_observed(self, observed: Observed) -> Array:
        """Return `asinh(100 * value)` of each fitted parameter, or 0 where it is undefined.

        The transform is logarithmic above 0.01. The columns are those of `fitted_parameters`.
        """
        columns = [
            values if name in self.log_parameters else np.arcsinh(100 * values)
            for name, values in self._fit_cascades(observed).parameters.items()
        ]
        return np.nan_to_num(np.stack(columns, 1), posinf=0, neginf=0)

    def forecast_curve(self, observed: Observed, horizons: Array) -> list[Forecast]:
        """Fit once, and forecast each row of `horizons`, `[horizon_count, cascade_count]`."""
        with track_progress(f"Fitting {self.name}", len(observed)) as advance_progress:
            fits = self._fit_cascades(observed, advance_progress)
        factors = self.correction.compute_factors(fits.growth, fits.parameters, observed)
        forecast = self._build_forecast(observed, fits)
        max_growth = _compute_growth_limits(observed)
        return compute_forecast_curve(
            self, observed, forecast, fits.parameters, factors, horizons, max_growth
        )

    def fitted_parameters(self, cascades: Any) -> "polars.DataFrame":
        """Return each cascade's status, parameters (times in windows) and `correction` factor."""
        observed = self._cut_cascades(cascades)
        fits = self._fit_cascades(observed)
        factors = self.correction.compute_factors(fits.growth, fits.parameters, observed)
        columns = {"status": fits.status.tolist(), **fits.parameters, "correction": factors}
        return build_cascade_table(observed.ids, columns)

    def expected_curve(self, cascades: Any, horizons: Sequence[Any]) -> "polars.DataFrame":
        """Return each cascade's expected `size` at each of `horizons`, as `delay` in seconds."""
        observed = self._cut_cascades(cascades)
        delays = parse_delays(horizons)
        horizons_by_cascade = np.maximum.outer(delays, get_recorded_durations(observed))
        forecasts = self.forecast_curve(observed, horizons_by_cascade)
        sizes = [
            observed.count_before(delay) + forecast.growth
            for delay, forecast in zip(delays, forecasts, strict=True)
        ]
        return build_delay_table(observed.ids, delays, "size", sizes)

    def intensity(self, cascades: Any, delays: Sequence[Any]) -> "polars.DataFrame":
        """Return each cascade's `intensity` at each of `delays`, in events per second.

        Within the recorded part of the window, it is conditional on the earlier events. After it,
        it is an expectation. The correction is not applied, and the value is null for a fallback.
        """
        observed = self._cut_cascades(cascades)
        delays_in_seconds = parse_delays(delays)
        fits = self._fit_cascades(observed)
        rates = []
        for delay in delays_in_seconds:
            end_delays = np.minimum(get_recorded_durations(observed), delay)
            step = 1e-6 * np.maximum(observed.window, delay)
            growth_before = self._compute_growth(
                observed, fits, end_delays, np.full(len(observed), delay)
            )
            growth_after = self._compute_growth(observed, fits, end_delays, delay + step)
            rates.append(np.where(fits.valid_mask, (growth_after - growth_before) / step, np.nan))
        return build_delay_table(observed.ids, delays_in_seconds, "intensity", rates)

    def iter_chunks(
        self, observed: Observed, end_delays: Array | None = None
    ) -> Iterator[tuple[Array, PaddedEvents]]:
        """Yield the cascade indices and the padded events of each chunk of `observed`.

        Args:
            observed: The cascades to split into chunks.
            end_delays: Where each cascade is truncated, in seconds. By default, at the end of the
                recorded part of its window.
        """
        lengths = observed.lengths
        if end_delays is None:
            end_delays = get_recorded_durations(observed)
        elif observed.counts is None:
            lengths = observed.count_before(end_delays).clip(min=1)
        costs = self.estimate_memory_cost(lengths)
        if observed.counts is not None:
            costs = costs + observed.counts.lengths
        for indices in group_by_cost(costs, CHUNK_SIZE_BY_DEVICE[self.device.type]):
            chunk = observed.take(indices, lengths[indices])
            times = chunk.elapsed
            if len(self.activity):
                times = self._rescale_delays(
                    chunk.spread(chunk.published), chunk.spread(chunk.window), chunk.delay
                )
            end_times = self.to_model_time(chunk, end_delays[indices])
            intervals = self._pad_intervals(chunk, end_delays[indices])
            yield indices, PaddedEvents(chunk, times, lengths[indices], end_times, {}, intervals)

    def to_model_time(self, observed: Observed, delays: Array) -> Tensor:
        """Convert one delay per cascade from seconds to windows, on the activity clock if any."""
        times = self._rescale_delays(observed.published, observed.window, delays)
        return torch.as_tensor(times, device=self.device)

    def _cut_cascades(self, cascades: Any) -> Observed:
        """Cut `Cascades`, a path or a frame at the model's window."""
        cascades = as_cascades(cascades)
        self.check_data(cascades)
        return self.task.cut(cascades)

    def _pad_intervals(self, observed: Observed, end_delays: Array) -> PaddedIntervals | None:
        """Return the intervals up to `end_delays`, in seconds, if `observed` is a count table."""
        if observed.counts is None:
            return None
        delays = pad_interval_edges(observed.counts, end_delays)
        counts = observed.counts.interpolate_counts(delays, np.arange(len(observed)))
        edges = self._rescale_delays(observed.published[:, None], observed.window[:, None], delays)
        return PaddedIntervals(self.fallback.new_tensor(edges), self.fallback.new_tensor(counts))

    def _rescale_delays(self, publication_times: Array, windows: Array, delays: Array) -> Array:
        if len(self.activity):
            delays = integrate_activity(self.activity.cpu().numpy(), publication_times, delays)
        return delays / windows

    @torch.no_grad()
    def _fit_cascades(
        self, observed: Observed, advance_progress: Callable[[int], Any] | None = None
    ) -> _FitResults:
        """Fit every cascade, and compute its uncorrected growth up to the horizon."""
        cascade_count = len(observed)
        status = np.full(cascade_count, "ok", object)
        growth = np.empty(cascade_count)
        fallback_mask = np.zeros(cascade_count, bool)
        columns: dict[str, Array] = {}
        quantiles = np.empty((cascade_count, len(QUANTILES))) if self.has_quantiles else None

        for indices, events in self.iter_chunks(observed):
            parameters, statuses = self.estimate(events)
            until = self.to_model_time(events.observed, events.observed.horizon)
            chunk_growth = self.expected(parameters, events, until).clamp(min=0)
            growth[indices] = chunk_growth.cpu().numpy()
            for name, values in parameters.items():
                columns.setdefault(name, np.empty(cascade_count))[indices] = values.cpu().numpy()
            for name, mask in statuses.items():
                flagged_indices = indices[mask.cpu().numpy()]
                status[flagged_indices] = name
                if name.startswith("fallback"):
                    fallback_mask[flagged_indices] = True
            if quantiles is not None:
                chunk_quantiles = self.compute_growth_quantiles(parameters, events, chunk_growth)
                quantiles[indices] = chunk_quantiles.cpu().numpy()
            if advance_progress is not None:
                advance_progress(len(indices))

        unbounded_mask = ~fallback_mask & ~(growth < _compute_growth_limits(observed))
        status[unbounded_mask] = "fallback_unbounded"
        growth[fallback_mask | unbounded_mask] = np.nan
        return _FitResults(columns, status, growth, quantiles)

    @torch.no_grad()
    def _compute_growth(
        self, observed: Observed, fits: _FitResults, end_delays: Array, until: Array
    ) -> Array:
        """Return the uncorrected growth from `end_delays` to `until`, both in seconds."""
        growth = np.empty(len(observed))
        for indices, events in self.iter_chunks(observed, end_delays):
            parameters = {
                name: events.to_tensor(values[indices]) for name, values in fits.parameters.items()
            }
            chunk_until = self.to_model_time(events.observed, until[indices])
            growth[indices] = self.expected(parameters, events, chunk_until).cpu().numpy()
        return growth

    def _fit_correction(self, train: Examples) -> float:
        """Fit the correction, and return the corrected `msle` of the training cascades."""
        fits = self._fit_cascades(train.observed)
        self.correction.fit_weights(fits.growth, fits.parameters, train)
        return compute_msle(self._build_forecast(train.observed, fits).growth, train.growth)

    def _build_forecast(self, observed: Observed, fits: _FitResults) -> Forecast:
        """Apply the correction to valid fits, and the log-linear fallback to the others."""
        intercept, slope = self.fallback.tolist()
        fallback_growth = Forecast.from_log_growth(
            intercept + slope * np.log2(observed.size)
        ).growth
        factors = self.correction.compute_factors(fits.growth, fits.parameters, observed)
        growth = np.where(fits.valid_mask, factors * fits.growth, fallback_growth)
        if fits.quantiles is None:
            return Forecast(growth, fits.status)

        # The fallback has no distribution, so all its quantiles equal the point estimate.
        quantiles = factors[:, None] * fits.quantiles
        is_bounded = np.isfinite(quantiles).all(1) & (fits.status != "fallback_unbounded")
        quantiles = np.where(is_bounded[:, None], quantiles, growth[:, None])
        return Forecast(growth, fits.status, quantiles)


def _compute_growth_limits(observed: Observed) -> Array:
    """Return the expected growth from which a fit counts as unbounded, `[cascade_count]`."""
    if observed.counts is None:
        return np.full(len(observed), MAX_GROWTH)
    return np.maximum(MAX_GROWTH, MAX_RELATIVE_GROWTH * observed.size)
