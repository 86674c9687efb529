"""The expected number of future descendants of each observed event."""

from typing import NamedTuple

import torch
from torch import Tensor

from cascnet.models.point_process._kernels import Kernel
from cascnet.models.point_process._renewal import CELL_COUNT, build_time_grid, compute_transition


class GrowthShares(NamedTuple):
    """The expected growth, divided among its causes.

    Attributes:
        events: The future descendants of each observed event, `[cascade_count, padded_length]`.
            Those of an observed child count for that child only.
        background: The events that a constant background causes, and their descendants,
            `[cascade_count]`, if there is such a background.
    """

    events: Tensor
    background: Tensor | None = None


def count_descendants(
    kernel: Kernel,
    ages: Tensor,
    marks: Tensor,
    durations: Tensor,
    branching: Tensor,
    *,
    background_rate: Tensor | None = None,
) -> GrowthShares:
    """Divide the result of `solve_renewal_equation`, whose arguments these are, among the events.

    The equation is linear in `marks`, so one transposed solve serves all events. Unlike that
    function, this one uses the exact age of each event.
    """
    edges = build_time_grid(durations, CELL_COUNT)
    transition = compute_transition(kernel, edges)
    system_matrix = transition * -branching[:, None, None]
    system_matrix.diagonal(dim1=1, dim2=2).add_(1)
    # The expected size of the subtree of a future event in each cell, `[cascade_count, cells, 1]`.
    subtree_sizes = torch.linalg.solve_triangular(
        system_matrix.mT, torch.ones_like(system_matrix[:, :, :1]), upper=True
    )
    descendants = torch.zeros_like(ages)
    lower_cdf = kernel.compute_cdf(ages[:, :, None])
    for cell in range(CELL_COUNT):
        upper_cdf = kernel.compute_cdf((ages + edges[:, cell + 1, None])[:, :, None])
        descendants.addcmul_((upper_cdf - lower_cdf)[:, :, 0], subtree_sizes[:, cell])
        lower_cdf = upper_cdf
    if background_rate is None:
        return GrowthShares(marks * descendants)
    background = background_rate * (edges.diff() * subtree_sizes[:, :, 0]).sum(1)
    return GrowthShares(marks * descendants, background)
