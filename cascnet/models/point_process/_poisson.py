"""Processes whose rate is proportional to an amplitude with a conjugate gamma prior."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, override

import torch
from torch import Tensor

from cascnet.models.point_process._correction import CorrectionForm
from cascnet.models.point_process._likelihood import (
    MIN_RESHARES_WITHOUT_PRIOR,
    LikelihoodModel,
    SufficientStatistics,
)
from cascnet.models.point_process._padded_intervals import PaddedIntervals
from cascnet.models.point_process.base import Parameters
from cascnet.optim.bfgs import minimize_single
from cascnet.tasks.observed import Examples


@dataclass(frozen=True)
class PoissonStatistics(SufficientStatistics):
    """The statistics that every `PoissonModel` needs.

    Attributes:
        reshare_counts: The number of observed reshares, `[cascade_count]`.
    """

    reshare_counts: Tensor


class LikelihoodTerms(NamedTuple):
    """The two terms of a point process's log-likelihood, for an amplitude of 1.

    Attributes:
        exposure: The integral of the rate over the window, `[cascade_count]`.
        log_rate_sum: The sum of the log rates at the reshares, `[cascade_count]`.
    """

    exposure: Tensor
    log_rate_sum: Tensor


@dataclass(frozen=True)
class IntervalStatistics(PoissonStatistics):
    """The statistics of the Poisson likelihood of counts per interval.

    The mean count of an interval is `amplitude * exposure_weight * mass`, where the mass is the
    integral of the process's shape over it. All fields but `edges` are multiplied by
    `PaddedIntervals.likelihood_weights`.

    Attributes:
        edges: The boundaries of the intervals, `[cascade_count, padded_length + 1]`.
        counts: The number of reshares in each interval, `[cascade_count, padded_length]`.
        exposure_weights: The factor on each interval's mass, broadcastable with `counts`.
    """

    edges: Tensor
    counts: Tensor
    exposure_weights: Tensor

    @classmethod
    def from_intervals(
        cls, intervals: PaddedIntervals, exposure_weights: Tensor | float = 1
    ) -> Self:
        """Compute the statistics, given the unscaled `exposure_weights`."""
        weights = intervals.likelihood_weights
        return cls(
            reshare_counts=weights * intervals.totals,
            edges=intervals.edges,
            counts=weights[:, None] * intervals.counts,
            exposure_weights=weights[:, None] * exposure_weights,
        )

    def compute_terms(self, log_masses: Tensor) -> LikelihoodTerms:
        """Return the likelihood terms for finite `log_masses`, in the shape of `counts`."""
        exposure = (self.exposure_weights * log_masses.exp()).sum(1)
        return LikelihoodTerms(exposure, (self.counts * log_masses).sum(1))


class PoissonModel[Statistics: PoissonStatistics](LikelihoodModel[Statistics]):
    """A process whose rate is proportional to an amplitude, which is integrated out.

    As a function of the amplitude `a`, the likelihood of `n` reshares is proportional to
    `a^n exp(-a * exposure)`, so the gamma distribution is a conjugate prior.

    Attributes:
        gamma: The shape and rate of the amplitude's prior. Both are 0 without a prior.
    """

    gamma: Tensor

    def __init__(
        self,
        *,
        initial_points: Sequence[Sequence[float]],
        prior: bool,
        clock: bool,
        correction: CorrectionForm,
    ) -> None:
        super().__init__(
            initial_points=initial_points, prior=prior, clock=clock, correction=correction
        )
        self.set_buffers(gamma=[1.0, 1e-3] if prior else [0.0, 0.0])

    @property
    @override
    def min_reshare_count(self) -> int:
        return 0 if self.use_prior else MIN_RESHARES_WITHOUT_PRIOR

    @abstractmethod
    def compute_likelihood_terms(
        self, raw_parameters: Tensor, statistics: Statistics
    ) -> LikelihoodTerms:
        """Compute the terms of the log-likelihood for an amplitude of 1."""

    @abstractmethod
    def decode_shape_parameters(self, raw_parameters: Tensor) -> Parameters:
        """Return the named parameters other than the amplitude."""

    @override
    def compute_loss(self, raw_parameters: Tensor, statistics: Statistics) -> Tensor:
        terms = self.compute_likelihood_terms(raw_parameters, statistics)
        prior_shape, prior_rate = self.gamma
        posterior_shape = prior_shape + statistics.reshare_counts
        return posterior_shape * (prior_rate + terms.exposure).log() - terms.log_rate_sum

    @override
    def decode_parameters(self, raw_parameters: Tensor, statistics: Statistics) -> Parameters:
        exposure = self.compute_likelihood_terms(raw_parameters, statistics).exposure
        prior_shape, prior_rate = self.gamma
        return {
            "amplitude": (prior_shape + statistics.reshare_counts) / (prior_rate + exposure),
            **self.decode_shape_parameters(raw_parameters),
            "exposure": exposure,
        }

    @override
    def fit_amplitude_prior(self, parameters: Parameters, train: Examples) -> None:
        exposure = parameters["exposure"]
        prior_shape, prior_rate = self.gamma
        # The counts are recovered from the posterior means, because a row may be a subprocess
        # rather than a cascade of `train`.
        reshare_counts = (parameters["amplitude"] * (prior_rate + exposure) - prior_shape).round()

        def compute_marginal_loss(log_shape_and_rate: Tensor) -> Tensor:
            shape, rate = log_shape_and_rate.exp()
            log_gamma = (shape + reshare_counts).lgamma()
            log_posterior_normalizer = (
                log_gamma - (shape + reshare_counts) * (rate + exposure).log()
            )
            log_rate = log_shape_and_rate[1]
            log_likelihood = shape * log_rate - shape.lgamma() + log_posterior_normalizer
            # The penalty keeps the shape finite when all cascades have the same amplitude.
            return -log_likelihood.sum() + shape / 20

        initial_log_rate = (exposure.sum() / (reshare_counts.sum() + 1)).log()
        initial_values = torch.stack([torch.zeros_like(initial_log_rate), initial_log_rate])
        self.set_buffers(gamma=minimize_single(compute_marginal_loss, initial_values).exp())
