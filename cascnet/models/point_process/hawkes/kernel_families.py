"""The kernel components of the Hawkes model, which own its leading raw parameters."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, override

import torch
from torch import Tensor

from cascnet.models.point_process._kernels import (
    ExponentialKernel,
    Kernel,
    PowerLawKernel,
    compute_mixture_rates,
)
from cascnet.models.point_process._likelihood import Bounds
from cascnet.models.point_process._scan import compute_decayed_basis, compute_decayed_sums
from cascnet.models.point_process.base import Parameters
from cascnet.models.point_process.hawkes.statistics import HawkesStatistics

# The upper limit of a kernel's time scale, in windows.
MAX_TIME_SCALE = 10


class Excitation(NamedTuple):
    """The self-exciting part of the rate, for a branching ratio of 1.

    Attributes:
        kernel: The kernel of each cascade, with parameters of shape `[cascade_count, 1]`.
        unscaled_rates: The rate at each time, divided by `scale`, `[cascade_count, time_count]`.
        scale: `[cascade_count]`. It is kept separate to save a pass over the events.
        compensator: The integral of the rate over the window, `[cascade_count]`.
    """

    kernel: Kernel
    unscaled_rates: Tensor
    scale: Tensor
    compensator: Tensor


class KernelFamily[Statistics: HawkesStatistics](ABC):
    """A parametric family of kernels. Its first raw parameter is the log of the time scale.

    The argument `resolution` is the model's buffer: the time resolution of the data, in windows.

    Attributes:
        initial_shape: The initial values of the raw parameters after the first.
        shape_bounds: Their bounds.
    """

    initial_shape: ClassVar[tuple[float, ...]] = ()
    shape_bounds: ClassVar[Bounds] = ()

    def get_bounds(self, resolution: Tensor) -> Bounds:
        """Return the bounds of the kernel's raw parameters."""
        return [(math.log(resolution), math.log(MAX_TIME_SCALE)), *self.shape_bounds]

    @abstractmethod
    def extend_statistics(
        self, statistics: HawkesStatistics, gaps: Tensor, marks: Tensor, resolution: Tensor
    ) -> Statistics:
        """Add what `compute_excitation` needs, given each time's mark and gap to the next time."""

    @abstractmethod
    def compute_excitation(
        self, raw_parameters: Tensor, statistics: Statistics, resolution: Tensor
    ) -> Excitation:
        """Compute the excitation by earlier events, in time linear in the number of events."""

    @abstractmethod
    def decode_parameters(self, raw_parameters: Tensor) -> Parameters:
        """Return the kernel's named parameters."""

    @abstractmethod
    def build_kernel(self, parameters: Parameters) -> Kernel:
        """Create the kernel from its named parameters."""


@dataclass(frozen=True)
class ExponentialStatistics(HawkesStatistics):
    """Adds the arguments of `compute_decayed_sums`, both `[cascade_count, time_count]`."""

    gaps: Tensor
    marks: Tensor


class ExponentialFamily(KernelFamily[ExponentialStatistics]):
    """Exponential kernels. The raw parameter is `-log(rate)`."""

    @override
    def extend_statistics(
        self, statistics: HawkesStatistics, gaps: Tensor, marks: Tensor, resolution: Tensor
    ) -> ExponentialStatistics:
        return ExponentialStatistics(**vars(statistics), gaps=gaps, marks=marks)

    @override
    def compute_excitation(
        self, raw_parameters: Tensor, statistics: ExponentialStatistics, resolution: Tensor
    ) -> Excitation:
        rate = (-raw_parameters[0]).exp()
        decayed_sums = compute_decayed_sums(statistics.gaps, statistics.marks, rate)
        # The last column is padding, so it holds the sum at the end of the window.
        compensator = statistics.total_marks - decayed_sums[:, -1]
        return Excitation(ExponentialKernel(rate[:, None]), decayed_sums, rate, compensator)

    @override
    def decode_parameters(self, raw_parameters: Tensor) -> Parameters:
        return {"rate": (-raw_parameters[0]).exp()}

    @override
    def build_kernel(self, parameters: Parameters) -> Kernel:
        return ExponentialKernel(parameters["rate"])


@dataclass(frozen=True)
class PowerLawStatistics(HawkesStatistics):
    """Adds the result of `compute_decayed_basis`, `[cascade_count, rate_count, time_count]`."""

    basis: Tensor


class PowerLawFamily(KernelFamily[PowerLawStatistics]):
    """Power-law kernels, evaluated as mixtures of exponentials with fixed rates.

    The raw parameters are `log(cutoff)` and `log(theta)`.
    """

    initial_shape = (0.0,)
    shape_bounds = ((math.log(0.05), math.log(3)),)

    @override
    def extend_statistics(
        self, statistics: HawkesStatistics, gaps: Tensor, marks: Tensor, resolution: Tensor
    ) -> PowerLawStatistics:
        basis = compute_decayed_basis(gaps, marks, _compute_basis_rates(resolution))
        return PowerLawStatistics(**vars(statistics), basis=basis)

    @override
    def compute_excitation(
        self, raw_parameters: Tensor, statistics: PowerLawStatistics, resolution: Tensor
    ) -> Excitation:
        kernel = PowerLawKernel(
            cutoff=raw_parameters[0].exp()[:, None], theta=raw_parameters[1].exp()[:, None]
        )
        return compute_power_law_excitation(
            kernel, _compute_basis_rates(resolution), statistics.basis, statistics.total_marks
        )

    @override
    def decode_parameters(self, raw_parameters: Tensor) -> Parameters:
        return {"cutoff": raw_parameters[0].exp(), "theta": raw_parameters[1].exp()}

    @override
    def build_kernel(self, parameters: Parameters) -> Kernel:
        return PowerLawKernel(parameters["cutoff"], parameters["theta"])


def compute_power_law_excitation(
    kernel: PowerLawKernel, rates: Tensor, basis: Tensor, total_marks: Tensor
) -> Excitation:
    """Compute the excitation under `kernel` from the decayed sums `basis` at the given `rates`."""
    weights = kernel.compute_mixture_weights(rates)
    compensator = (weights * (total_marks[:, None] - basis[:, :, -1])).sum(1)
    event_rates = ((weights * rates)[:, None] @ basis)[:, 0]
    return Excitation(kernel, event_rates, torch.ones_like(compensator), compensator)


def _compute_basis_rates(resolution: Tensor) -> Tensor:
    return compute_mixture_rates(float(resolution), 2 * MAX_TIME_SCALE).to(resolution.device)


KERNEL_FAMILIES: dict[str, type[KernelFamily[Any]]] = {
    "power_law": PowerLawFamily,
    "exponential": ExponentialFamily,
}
