"""The background components of the Hawkes model: sources of events that no reshare triggers."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, override

import torch
from torch import Tensor

from cascnet.data.arrays import Array
from cascnet.models.point_process._kernels import Kernel
from cascnet.models.point_process._likelihood import Bounds
from cascnet.models.point_process.base import Parameters
from cascnet.models.point_process.hawkes.statistics import HawkesStatistics
from cascnet.tasks.observed import Observed


class BackgroundFit(NamedTuple):
    """A background's named parameters, and its rates, which broadcast to the reshare times."""

    parameters: Parameters
    rates: Tensor


class Background(ABC):
    """A source of exogenous events.

    By default it owns the model's last raw parameter: the fraction of the reshares that it causes.

    Attributes:
        initial_values: The initial values of its raw parameters.
        bounds: Their bounds.
    """

    initial_values: ClassVar[tuple[float, ...]] = (0.4,)
    bounds: ClassVar[Bounds] = ((1e-9, 1 - 1e-9),)

    def get_fraction(self, raw_parameters: Tensor) -> Tensor | float:
        """Return the fraction of each cascade's reshares that the background causes."""
        return raw_parameters[-1]

    @abstractmethod
    def fit_amplitude(
        self, fraction: Tensor | float, statistics: HawkesStatistics, kernel: Kernel
    ) -> BackgroundFit:
        """Scale the background so that it is expected to cause `fraction` of the reshares."""

    def mask_marks(self, marks: Array, observed: Observed) -> Array:
        """Zero the flat `marks` of the events that the background models itself, in place."""
        return marks

    def fill_child_counts(self, child_counts: Tensor, parameters: Parameters) -> Tensor:
        """Set the padded mean `child_counts` of the events that `mask_marks` zeroes, in place."""
        return child_counts

    def get_constant_rate(self, parameters: Parameters) -> Tensor | None:
        """Return the constant rate that continues after the window, if there is one."""
        return None


class NoBackground(Background):
    """No exogenous events: the root excites like any other event."""

    initial_values = ()
    bounds = ()

    @override
    def get_fraction(self, raw_parameters: Tensor) -> float:
        return 0.0

    @override
    def fit_amplitude(
        self, fraction: Tensor | float, statistics: HawkesStatistics, kernel: Kernel
    ) -> BackgroundFit:
        return BackgroundFit({}, torch.zeros_like(statistics.end_times)[:, None])


class ConstantBackground(Background):
    """Exogenous events arrive at the constant rate `background`."""

    @override
    def fit_amplitude(
        self, fraction: Tensor | float, statistics: HawkesStatistics, kernel: Kernel
    ) -> BackgroundFit:
        rate = statistics.reshare_counts * fraction / statistics.end_times
        return BackgroundFit({"background": rate}, rate[:, None])

    @override
    def get_constant_rate(self, parameters: Parameters) -> Tensor:
        return parameters["background"]


class RootBackground(Background):
    """The root has a mean of `root_children` children, regardless of its mark."""

    @override
    def fit_amplitude(
        self, fraction: Tensor | float, statistics: HawkesStatistics, kernel: Kernel
    ) -> BackgroundFit:
        observed_children = statistics.reshare_counts * fraction
        root_children = observed_children / kernel.compute_cdf(statistics.end_times[:, None])[:, 0]
        rates = kernel.compute_density(statistics.times) * root_children[:, None]
        return BackgroundFit({"root_children": root_children}, rates)

    @override
    def mask_marks(self, marks: Array, observed: Observed) -> Array:
        marks[observed.ptr[:-1]] = 0
        return marks

    @override
    def fill_child_counts(self, child_counts: Tensor, parameters: Parameters) -> Tensor:
        child_counts[:, 0] = parameters["root_children"]
        return child_counts


BACKGROUNDS: dict[str, type[Background]] = {
    "root": RootBackground,
    "constant": ConstantBackground,
    "none": NoBackground,
}
