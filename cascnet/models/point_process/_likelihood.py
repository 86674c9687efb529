"""Models fitted by maximum likelihood, under priors estimated from the training cascades."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np
import torch
from torch import Tensor

from cascnet.data.arrays import Array
from cascnet.models.point_process._padded_events import PaddedEvents
from cascnet.models.point_process.base import Estimate, GenerativeModel, Parameters
from cascnet.optim.bfgs import MinimizeResult, minimize_batch
from cascnet.tasks.observed import Examples

EM_ITERATION_COUNT = 4
PRIOR_SCALE_CANDIDATES = (1, 0.3, 0.1, 0.02)
MIN_RESHARES_WITHOUT_PRIOR = 5
MIN_INTERVALS_WITHOUT_PRIOR = 3

# The lower and upper limit of each raw parameter.
Bounds = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class SufficientStatistics:
    """The data that a likelihood depends on.

    Subclasses declare the fields, each a tensor with one row per optimization problem, which is
    usually a cascade.
    """

    def to_tensors(self) -> list[Tensor]:
        """Return the fields in the order of their declaration."""
        return list(vars(self).values())


def minimize_per_row[Statistics: SufficientStatistics](
    loss_function: Callable[[Tensor, Statistics], Tensor],
    initial_values: Tensor,
    bounds: Tensor,
    statistics: Statistics,
) -> MinimizeResult:
    """Minimize `loss_function` independently for each row of `statistics`.

    Args:
        loss_function: Maps raw parameters and statistics to one loss per row. It receives only the
            rows that are still being optimized.
        initial_values: The starting point, `[parameter_count, row_count]`.
        bounds: The lower and upper limits, `[parameter_count, 2]`.
        statistics: The data of all rows.
    """
    statistics_class = type(statistics)

    def compute_objective(raw_parameters: Tensor, *tensors: Tensor) -> Tensor:
        return loss_function(raw_parameters, statistics_class(*tensors))

    return minimize_batch(compute_objective, initial_values, bounds, statistics.to_tensors())


class LikelihoodModel[Statistics: SufficientStatistics](GenerativeModel):
    """A process with a few shape parameters per cascade, which are optimized numerically.

    The optimizer works on *raw parameters*, `[parameter_count, cascade_count]`, which are mostly
    logarithms. `decode_parameters` converts them to the named parameters of the process.

    The prior on the raw parameters is normal. Its mean and standard deviation are estimated by
    expectation-maximisation (EM). The standard deviation is then scaled down as far as that
    improves the training forecasts, because a shape that fits the window well can still
    extrapolate poorly.

    Args:
        initial_points: Candidate vectors of raw parameters. The first is the initial prior mean.
            Without a prior, each cascade's optimization starts from its most likely candidate.
        prior: Whether to use priors. If false, the fit is plain maximum likelihood.
        **options: The arguments of the next base class.

    Attributes:
        centre: The prior mean, `[parameter_count]`.
        spread: The prior standard deviation that EM estimates, `[parameter_count]`.
        tightening: The factor by which `spread` is scaled down.
    """

    centre: Tensor
    spread: Tensor
    tightening: Tensor

    def __init__(
        self, *, initial_points: Sequence[Sequence[float]], prior: bool, **options: Any
    ) -> None:
        super().__init__(**options)
        self.initial_points = initial_points
        self.use_prior = prior
        prior_mean = initial_points[0]
        self.set_buffers(centre=prior_mean, spread=np.ones(len(prior_mean)), tightening=1)

    @property
    def min_reshare_count(self) -> int:
        """The number of reshares below which a cascade receives the fallback forecast."""
        return 1 if self.use_prior else MIN_RESHARES_WITHOUT_PRIOR

    @abstractmethod
    def get_bounds(self) -> Bounds:
        """Return the lower and upper limit of each raw parameter."""

    @abstractmethod
    def compute_statistics(self, events: PaddedEvents) -> Statistics:
        """Compute the sufficient statistics of `events`."""

    @abstractmethod
    def compute_loss(self, raw_parameters: Tensor, statistics: Statistics) -> Tensor:
        """Return each cascade's negative log-likelihood, amplitudes profiled or integrated out."""

    @abstractmethod
    def decode_parameters(self, raw_parameters: Tensor, statistics: Statistics) -> Parameters:
        """Return the named parameters of the process, including its amplitudes."""

    def fit_amplitude_prior(self, parameters: Parameters, train: Examples) -> None:
        """Update the amplitude's prior, if there is one, from the fits of one EM iteration."""

    def compute_limit_statuses(self, parameters: Parameters) -> dict[str, Tensor]:
        """Return status masks for model-specific limits, such as a capped branching ratio."""
        return {}

    @override
    def fit_priors(self, train: Examples) -> None:
        if not self.use_prior:
            return
        for _ in range(EM_ITERATION_COUNT):
            minimum = self.run_em_iteration(train)
            if not minimum.converged.any():
                break
            modes = minimum.x[:, minimum.converged]
            # The optimizer's variance is approximate, so it is capped at the prior variance.
            posterior_variance = minimum.variance[:, minimum.converged].clamp(min=0)
            posterior_variance = posterior_variance.minimum(self.spread[:, None].square())
            prior_std = (modes.var(1, correction=0) + posterior_variance.mean(1)).sqrt()
            self.set_buffers(centre=modes.mean(1), spread=prior_std.clamp(0.05, 3))
        self.select_buffer_value(train, "tightening", PRIOR_SCALE_CANDIDATES)

    def iter_prior_chunks(self, train: Examples) -> Iterator[tuple[Array, PaddedEvents]]:
        """Yield the chunks of training data from which EM estimates the priors."""
        return self.iter_chunks(train.observed)

    def run_em_iteration(self, train: Examples) -> MinimizeResult:
        """Fit the training cascades and update the amplitude's prior.

        Returns:
            The optimizer's results for all cascades, in chunk order.
        """
        chunk_indices = []
        chunk_minima = []
        chunk_parameters = []
        for indices, events in self.iter_prior_chunks(train):
            statistics = self.compute_statistics(events)
            minimum = self.minimize_loss(statistics)
            chunk_indices.append(indices)
            chunk_minima.append(minimum)
            chunk_parameters.append(self.decode_parameters(minimum.x, statistics))

        parameters = {
            name: torch.cat([chunk[name] for chunk in chunk_parameters])
            for name in chunk_parameters[0]
        }
        self.fit_amplitude_prior(parameters, train.take(np.concatenate(chunk_indices)))
        return MinimizeResult(*(torch.cat(field, -1) for field in zip(*chunk_minima, strict=True)))

    @override
    def estimate(self, events: PaddedEvents) -> Estimate:
        statistics = self.compute_statistics(events)
        estimate = self.estimate_from_statistics(statistics, events.reshare_counts)
        if events.intervals is not None:
            min_length = 1 if self.use_prior else MIN_INTERVALS_WITHOUT_PRIOR
            estimate.statuses["fallback_too_few_events"] |= events.intervals.lengths < min_length
        return estimate

    def estimate_from_statistics(self, statistics: Statistics, reshare_counts: Tensor) -> Estimate:
        """Fit each row of `statistics`, and assign the statuses."""
        minimum = self.minimize_loss(statistics)
        parameters = self.decode_parameters(minimum.x, statistics)
        statuses = {
            "at_bound": minimum.at_bound,
            **self.compute_limit_statuses(parameters),
            "fallback_not_converged": ~minimum.converged,
            "fallback_too_few_events": reshare_counts < self.min_reshare_count,
        }
        return Estimate(parameters, statuses)

    def minimize_loss(self, statistics: Statistics) -> MinimizeResult:
        """Find each cascade's posterior mode or, without a prior, its maximum likelihood."""
        bounds = self.centre.new_tensor(self.get_bounds())
        cascade_count = len(statistics.to_tensors()[0])
        if self.use_prior:
            return self._maximize_posterior(statistics, bounds, cascade_count)
        return self._maximize_likelihood(statistics, bounds, cascade_count)

    def _maximize_likelihood(
        self, statistics: Statistics, bounds: Tensor, cascade_count: int
    ) -> MinimizeResult:
        candidates = self.centre.new_tensor(self.initial_points).clamp(*bounds.t())
        losses = [
            self.compute_loss(candidate[:, None].expand(-1, cascade_count), statistics)
            for candidate in candidates
        ]
        best_indices = torch.stack(losses).nan_to_num(torch.inf).argmin(0)
        initial_values = candidates[best_indices].t()
        return minimize_per_row(self.compute_loss, initial_values, bounds, statistics)

    def _maximize_posterior(
        self, statistics: Statistics, bounds: Tensor, cascade_count: int
    ) -> MinimizeResult:
        # Optimizing z-scores keeps the problem well scaled, even under a narrow prior.
        prior_mean = self.centre[:, None]
        prior_std = (self.spread * self.tightening)[:, None]

        def compute_posterior_loss(z_scores: Tensor, statistics: Statistics) -> Tensor:
            loss = self.compute_loss(prior_mean + prior_std * z_scores, statistics)
            return loss + z_scores.square().sum(0) / 2

        initial_z_scores = prior_mean.new_zeros(len(prior_mean), cascade_count)
        z_score_bounds = (bounds - prior_mean) / prior_std
        minimum = minimize_per_row(
            compute_posterior_loss, initial_z_scores, z_score_bounds, statistics
        )
        return minimum._replace(
            x=prior_mean + prior_std * minimum.x, variance=prior_std.square() * minimum.variance
        )
