"""Memory kernels: distributions of the delay between an event and an event that it triggers."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor


class Kernel(Protocol):
    """A delay distribution whose parameters broadcast against non-negative `ages`."""

    def compute_density(self, ages: Tensor) -> Tensor:
        """Return the probability density at `ages`."""

    def compute_cdf(self, ages: Tensor) -> Tensor:
        """Return the cumulative distribution function (CDF) at `ages`."""

    def integrate_cdf(self, ages: Tensor) -> Tensor:
        """Return the integral of the CDF from 0 to `ages`."""


def compute_box_cox(log_values: Tensor, power: Tensor | float) -> Tensor:
    """Compute the Box-Cox transform `(x^power - 1) / power` from `log_values = ln(x)`.

    It is the integral of `t^(power - 1)` from 1 to `x`, and tends to `ln(x)` at a power of 0.
    """
    # Move the power off the removable singularity at 0.
    if isinstance(power, Tensor):
        power = torch.where(power.abs() < 1e-10, power + 1e-9, power)
    elif abs(power) < 1e-10:
        power += 1e-9
    return (power * log_values).expm1() / power


@dataclass(frozen=True)
class ExponentialKernel:
    """A `Kernel` with the density `rate * exp(-rate * age)`."""

    rate: Tensor

    def compute_density(self, ages: Tensor) -> Tensor:
        """Return the probability density at `ages`."""
        return self.rate * (-self.rate * ages).exp()

    def compute_cdf(self, ages: Tensor) -> Tensor:
        """Return the CDF at `ages`."""
        return -(-self.rate * ages).expm1()

    def integrate_cdf(self, ages: Tensor) -> Tensor:
        """Return the integral of the CDF from 0 to `ages`."""
        return ages - self.compute_cdf(ages) / self.rate


@dataclass(frozen=True)
class PowerLawKernel:
    """A `Kernel` whose density is proportional to `(age + cutoff)^-(1 + theta)`."""

    cutoff: Tensor
    theta: Tensor

    def compute_density(self, ages: Tensor) -> Tensor:
        """Return the probability density at `ages`."""
        log_normalizer = self.theta.log() + self.theta * self.cutoff.log()
        return torch.addcmul(log_normalizer, -1 - self.theta, (ages + self.cutoff).log()).exp()

    def compute_cdf(self, ages: Tensor) -> Tensor:
        """Return the CDF at `ages`."""
        return -(-self.theta * (ages / self.cutoff).log1p()).expm1()

    def integrate_cdf(self, ages: Tensor) -> Tensor:
        """Return the integral of the CDF from 0 to `ages`."""
        return ages - self.cutoff * compute_box_cox((ages / self.cutoff).log1p(), 1 - self.theta)

    def compute_mixture_weights(self, rates: Tensor) -> Tensor:
        """Return the weights of a mixture of exponential kernels that approximates this kernel.

        The power law is a gamma mixture of exponentials. The weights discretize that mixture by
        the trapezoid rule, on the geometric sequence `rates`.
        """
        scaled_rates = self.cutoff * rates
        log_spacing = (rates[1] / rates[0]).log()
        log_density = self.theta * scaled_rates.log() - scaled_rates - self.theta.lgamma()
        return (log_density + log_spacing.log()).exp()


def compute_mixture_rates(
    min_cutoff: float, max_time: float, log_spacing: float = 0.6, tolerance: float = 1e-4
) -> Tensor:
    """Return the geometric sequence of rates for `PowerLawKernel.compute_mixture_weights`.

    With the defaults, the mixture's density is accurate to 0.1% for `theta` up to 3.

    Args:
        min_cutoff: The smallest cutoff that the mixture must represent.
        max_time: The largest sum of age and cutoff that it must represent.
        log_spacing: The difference between the logarithms of consecutive rates.
        tolerance: Determines where both tails of the gamma mixture are truncated.
    """
    min_log_rate = math.log(tolerance / max_time)
    max_log_rate = math.log(-2.5 * math.log(tolerance) / min_cutoff)
    return torch.arange(
        min_log_rate, max_log_rate + log_spacing, log_spacing, dtype=torch.float64
    ).exp()


class CumulativeValues(NamedTuple):
    """A kernel's CDF, and the integral of the CDF from 0, at the same ages."""

    cdf: Tensor
    integral: Tensor


@dataclass(frozen=True)
class PlateauKernel:
    """The `Kernel` of SEISMIC and TiDeH: constant up to `cutoff`, then a power law.

    The density is `height` up to `cutoff`, and `height * (age / cutoff)^-(1 + theta)` after it.
    The methods use in-place operations for speed, so they do not support autograd.
    """

    cutoff: float
    theta: float
    height: float

    @classmethod
    def create_normalized(cls, cutoff: float, theta: float) -> Self:
        """Create a kernel whose density integrates to 1."""
        return cls(cutoff, theta, height=theta / (cutoff * (1 + theta)))

    def compute_density(self, ages: Tensor) -> Tensor:
        """Return the probability density at `ages`."""
        relative_ages = self._compute_relative_ages(ages)
        return self._compute_decay(relative_ages).div_(relative_ages).mul_(self.height)

    def compute_cdf(self, ages: Tensor) -> Tensor:
        """Return the CDF at `ages`."""
        decay = self._compute_decay(self._compute_relative_ages(ages))
        return self._convert_decay_to_cdf(ages, decay)

    def integrate_cdf(self, ages: Tensor) -> Tensor:
        """Return the integral of the CDF from 0 to `ages`."""
        return self.compute_cdf_and_integral(ages).integral

    def compute_cdf_and_integral(self, ages: Tensor) -> CumulativeValues:
        """Return the CDF and its integral, which share most of their computation."""
        relative_ages = self._compute_relative_ages(ages)
        decay = self._compute_decay(relative_ages)
        power = 1 - self.theta
        if abs(power) < 1e-3:
            tail_integral = compute_box_cox(relative_ages.log_(), power)
        else:
            tail_integral = relative_ages.mul_(decay).sub_(1).div_(power)
        cdf = self._convert_decay_to_cdf(ages, decay)

        # Integration by parts gives `age * cdf`, minus the first moment of the density up to `age`.
        scaled_moment = ages.clamp(max=self.cutoff).square_()
        scaled_moment.add_(tail_integral, alpha=2 * self.cutoff**2)
        return CumulativeValues(cdf, scaled_moment.mul_(-self.height / 2).addcmul_(ages, cdf))

    def _compute_relative_ages(self, ages: Tensor) -> Tensor:
        """Return `max(ages / cutoff, 1)`."""
        return (ages / self.cutoff).clamp_(min=1)

    def _compute_decay(self, relative_ages: Tensor) -> Tensor:
        """Return `relative_ages^-theta`."""
        return relative_ages.log().mul_(-self.theta).exp_()

    def _convert_decay_to_cdf(self, ages: Tensor, decay: Tensor) -> Tensor:
        """Overwrite `decay` with the CDF at `ages`, and return it."""
        tail_mass = decay.sub_(1).mul_(-self.height * self.cutoff / self.theta)
        return tail_mass.add_(ages.clamp(max=self.cutoff), alpha=self.height)
