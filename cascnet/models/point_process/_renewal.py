"""Solvers for the expected growth of a self-exciting process up to a finite horizon."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from cascnet.models.point_process._condense import condense_points
from cascnet.models.point_process._kernels import Kernel

AGE_BIN_COUNT = 12
CELL_COUNT = 20
# Added to ages, in windows, so that an age of 0 has a finite logarithm.
AGE_OFFSET = 1e-3


def solve_renewal_equation(
    kernel: Kernel,
    ages: Tensor,
    marks: Tensor,
    durations: Tensor,
    branching: Tensor,
    *,
    background_rate: Tensor | None = None,
    infectiousness: Callable[[Tensor], Tensor] | None = None,
    cell_count: int = CELL_COUNT,
) -> Tensor:
    """Return the expected number of future events of all generations, `[cascade_count]`.

    The rate is taken to be constant within each cell of a time grid whose cells grow in width. The
    kernel is integrated exactly over each cell. Times are in windows.

    Args:
        kernel: The distribution of the delay between a parent and a child.
        ages: The time since each observed event, `[cascade_count, padded_length]`.
        marks: The mean number of children of each observed event, with the shape of `ages`.
        durations: The length of the forecast interval, `[cascade_count]`.
        branching: The mean mark of a future event, `[cascade_count]`. It must be below 1.
        background_rate: A constant rate of exogenous events, `[cascade_count]`.
        infectiousness: Maps times since the end of observation to a factor on all marks.
        cell_count: The number of grid cells.
    """
    edges = build_time_grid(durations, cell_count)
    cell_widths = edges.diff().clamp(min=1e-300)

    # Ages descend within a row, so their negative logarithms ascend, as `condense_points` requires.
    condensed = condense_points((ages + AGE_OFFSET).log_().neg_(), marks, AGE_BIN_COUNT)
    condensed_ages = ((-condensed.points).exp() - AGE_OFFSET).clamp(min=0)
    cdf_at_edges = kernel.compute_cdf(condensed_ages[:, :, None] + edges[:, None])
    first_generation = (condensed.weights[:, None] @ cdf_at_edges)[:, 0].diff()

    transition = compute_transition(kernel, edges)
    cell_branching = branching[:, None]
    if infectiousness is not None:
        cell_infectiousness = infectiousness(edges[:, :-1] + cell_widths / 2)
        first_generation = first_generation * cell_infectiousness
        cell_branching = cell_branching * cell_infectiousness
    if background_rate is not None:
        first_generation = first_generation + background_rate[:, None] * cell_widths

    system_matrix = transition * -cell_branching[:, :, None]
    system_matrix.diagonal(dim1=1, dim2=2).add_(1)
    cell_counts = torch.linalg.solve_triangular(
        system_matrix, first_generation[:, :, None], upper=False
    )
    return cell_counts.sum((1, 2))


def compute_transition(kernel: Kernel, edges: Tensor) -> Tensor:
    """Return at `[:, j, k]` the fraction of the children of an event in cell k that are in j."""
    cdf_integrals = kernel.integrate_cdf((edges[:, :, None] - edges[:, None]).clamp(min=0))
    return -cdf_integrals.diff(dim=1).diff(dim=2) / edges.diff().clamp(min=1e-300)[:, None]


def build_time_grid(durations: Tensor, cell_count: int) -> Tensor:
    """Return cell edges from 0 to each duration, `[cascade_count or 1, cell_count + 1]`."""
    # If all durations are equal, one grid suffices, and a shared kernel is integrated only once.
    if bool((durations == durations[0]).all()):
        durations = durations[:1]
    durations = durations.clamp(min=1e-12)[:, None]
    fractions = torch.linspace(0, 1, cell_count + 1, dtype=durations.dtype, device=durations.device)
    time_scale = (durations / 4).clamp(max=0.25)
    return time_scale * ((durations / time_scale).log1p() * fractions).expm1()


def solve_with_fixed_steps(
    kernel: Kernel,
    ages: Tensor,
    marks: Tensor,
    durations: Tensor,
    branching: Tensor,
    *,
    infectiousness: Callable[[Tensor], Tensor],
    step_size: float,
) -> Tensor:
    """Solve the renewal equation by the trapezoid rule, with steps of `step_size` windows.

    This is the scheme of the TiDeH authors, and reproduces their published figures. The other
    arguments and the result are those of `solve_renewal_equation`.
    """
    step_count = max(math.ceil(float(durations.max()) / step_size - 1e-6), 1)
    times = step_size * torch.arange(step_count, dtype=durations.dtype, device=durations.device)
    step_infectiousness = infectiousness(times[None])
    reversed_density = kernel.compute_density(times).flip(0)
    feedback = step_size * branching[:, None] * step_infectiousness
    excitation = [(marks * kernel.compute_density(ages + time)).sum(1) for time in times]
    rates = torch.stack(excitation, 1) * step_infectiousness

    rates[:, 0] /= 2  # The trapezoid rule halves the weight of the first point.
    for step in range(1, step_count):
        rates[:, step] += feedback[:, step] * (rates[:, :step] @ reversed_density[-step - 1 : -1])
        rates[:, step] /= 1 - feedback[:, step] * reversed_density[-1] / 2
    rates[:, 0] *= 2
    return (rates * (durations[:, None] - times).clamp(0, step_size)).sum(1)
