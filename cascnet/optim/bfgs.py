"""Projected BFGS for a batch of small, independent problems with box constraints.

SciPy's solvers take one problem per call. This one advances all problems with the same tensor
operations, on any device. The problem axis is the last axis of every tensor except `data`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

MAX_ITERATIONS = 300
# The largest change of any parameter in one step.
MAX_PARAMETER_CHANGE = 2.0
# A problem has converged when its predicted decrease is at most TOLERANCE * (1 + |value| / 100).
TOLERANCE = 1e-9
# A step is accepted if it achieves this fraction of the decrease that the gradient predicts.
ARMIJO_FRACTION = 1e-4
# The step size is multiplied by this after a rejected step.
BACKTRACKING_FACTOR = 0.25
# The BFGS update is skipped unless the curvature along the step exceeds this.
MIN_CURVATURE = 1e-14
# Finished problems are removed from the batch when at most this fraction of it is unfinished.
COMPACTION_FRACTION = 0.75

Objective = Callable[..., Tensor]


class MinimizeResult(NamedTuple):
    """The final iterate of each problem.

    Attributes:
        x: The parameters, `[parameter_count, problem_count]`.
        value: The objective at `x`, `[problem_count]`.
        variance: The diagonal of BFGS's estimate of the inverse Hessian, with the shape of `x`.
        converged: Whether the tolerance was reached at a finite value, `[problem_count]`.
        at_bound: Whether a bound is active for any parameter, `[problem_count]`.
    """

    x: Tensor
    value: Tensor
    variance: Tensor
    converged: Tensor
    at_bound: Tensor


class _SearchState(NamedTuple):
    """The current iterate of the problems that remain in the batch.

    Attributes:
        problem_indices: The index of each problem in the original batch, `[problem_count]`.
        x: The parameters, `[parameter_count, problem_count]`.
        value: The objective at `x`, `[problem_count]`.
        grad: The gradient at `x`, `[parameter_count, problem_count]`.
        inverse_hessian: BFGS's estimate, `[parameter_count, parameter_count, problem_count]`.
        step_size: The multiplier of the search direction, `[problem_count]`.
    """

    problem_indices: Tensor
    x: Tensor
    value: Tensor
    grad: Tensor
    inverse_hessian: Tensor
    step_size: Tensor


class _StepProposal(NamedTuple):
    """The next step of each problem.

    Attributes:
        direction: The quasi-Newton direction, `[parameter_count, problem_count]`.
        free_mask: False for the parameters whose bound is active, with the shape of `direction`.
        predicted_decrease: The first-order decrease for a step size of 1, `[problem_count]`.
        is_running: Whether the problem needs another step, `[problem_count]`.
    """

    direction: Tensor
    free_mask: Tensor
    predicted_decrease: Tensor
    is_running: Tensor


def minimize_batch(
    objective: Objective, initial_x: Tensor, bounds: Tensor, data: Sequence[Tensor] = ()
) -> MinimizeResult:
    """Minimize a batch of independent problems within common bounds.

    Each problem has its own step size and inverse Hessian, so the others do not affect its result.

    Args:
        objective: Maps `x` and `*data` to one value per problem. Autograd computes the gradients.
        initial_x: `[parameter_count, problem_count]`. The parameters should be scaled so that a
            change of 1 is substantial.
        bounds: The lower and upper bound of each parameter, `[parameter_count, 2]`.
        data: Tensors with one row per problem. The rows of finished problems are removed during
            the search, as are their columns of `x`.
    """
    lower, upper = bounds.t()[..., None]
    state = _initialize_state(objective, initial_x.clamp(lower, upper), data)
    result = MinimizeResult(
        x=torch.empty_like(state.x),
        value=torch.empty_like(state.value),
        variance=torch.empty_like(state.x),
        converged=torch.zeros_like(state.value, dtype=torch.bool),
        at_bound=torch.zeros_like(state.value, dtype=torch.bool),
    )

    for iteration in range(MAX_ITERATIONS + 1):
        proposal = _propose_step(state, lower, upper)
        running_count = int(proposal.is_running.sum())
        if running_count == 0 or iteration == MAX_ITERATIONS:
            _record_result(result, state, proposal)
            break

        if running_count <= COMPACTION_FRACTION * len(state.problem_indices):
            _record_result(result, state, proposal)
            keep_indices = proposal.is_running.nonzero()[:, 0]
            state = _SearchState(*_select_problems(state, keep_indices))
            proposal = _StepProposal(*_select_problems(proposal, keep_indices))
            data = [tensor.index_select(0, keep_indices) for tensor in data]

        clip_factor = (MAX_PARAMETER_CHANGE / proposal.direction.abs().amax(0)).clamp(max=1)
        trial_x = state.x + state.step_size * clip_factor * proposal.direction
        state = _try_step(objective, trial_x.clamp(lower, upper), data, state, proposal)
    return result


def minimize_single(
    objective: Callable[[Tensor], Tensor], initial_x: Tensor, limit: float = 30
) -> Tensor:
    """Return the vector that minimizes a single scalar function.

    Args:
        objective: Maps a vector, `[parameter_count]`, to a scalar.
        initial_x: `[parameter_count]`.
        limit: The bound on the absolute value of each parameter.
    """

    def compute_batch_objective(x: Tensor) -> Tensor:
        return objective(x[:, 0])[None]

    bounds = initial_x.new_tensor([[-limit, limit]]).expand(len(initial_x), 2)
    return minimize_batch(compute_batch_objective, initial_x[:, None], bounds).x[:, 0]


def _compute_value_and_grad(
    objective: Objective, x: Tensor, data: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        value = objective(x, *data)
        (grad,) = torch.autograd.grad(value.sum(), x)
    return value.detach(), grad


def _initialize_state(objective: Objective, x: Tensor, data: Sequence[Tensor]) -> _SearchState:
    """Return the state at `x`, scaled so that the first step changes no parameter by over 1."""
    value, grad = _compute_value_and_grad(objective, x, data)
    identity = torch.eye(len(x), dtype=x.dtype, device=x.device)[..., None]
    return _SearchState(
        problem_indices=torch.arange(len(value), device=x.device),
        x=x,
        value=value,
        grad=grad,
        inverse_hessian=identity / grad.abs().amax(0).clamp(min=1),
        step_size=torch.ones_like(value),
    )


def _propose_step(state: _SearchState, lower: Tensor, upper: Tensor) -> _StepProposal:
    """Compute the search direction in the free parameters, and test for convergence."""
    is_free_of_lower = (state.x > lower) | (state.grad < 0)
    is_free_of_upper = (state.x < upper) | (state.grad > 0)
    free_mask = is_free_of_lower & is_free_of_upper
    direction = -(state.inverse_hessian * (state.grad * free_mask)).sum(1) * free_mask
    predicted_decrease = -(state.grad * direction).sum(0)
    tolerance = TOLERANCE * (1 + state.value.abs() / 100)
    is_running = (predicted_decrease * state.step_size > tolerance) & state.value.isfinite()
    return _StepProposal(direction, free_mask, predicted_decrease, is_running)


def _try_step(
    objective: Objective,
    trial_x: Tensor,
    data: Sequence[Tensor],
    state: _SearchState,
    proposal: _StepProposal,
) -> _SearchState:
    """Accept `trial_x` where it meets the Armijo condition, and reduce the step size elsewhere."""
    trial_value, trial_grad = _compute_value_and_grad(objective, trial_x, data)
    x_change = trial_x - state.x
    linear_change = (state.grad * x_change).sum(0).clamp(max=0)
    has_sufficient_decrease = trial_value <= state.value + ARMIJO_FRACTION * linear_change
    is_accepted = proposal.is_running & has_sufficient_decrease & trial_grad.sum(0).isfinite()

    grad_change = (trial_grad - state.grad) * proposal.free_mask
    inverse_hessian = _update_inverse_hessian(state.inverse_hessian, x_change, grad_change)
    return _SearchState(
        problem_indices=state.problem_indices,
        x=torch.where(is_accepted, trial_x, state.x),
        value=torch.where(is_accepted, trial_value, state.value),
        grad=torch.where(is_accepted, trial_grad, state.grad),
        inverse_hessian=torch.where(is_accepted, inverse_hessian, state.inverse_hessian),
        step_size=torch.where(is_accepted, 1, state.step_size * BACKTRACKING_FACTOR),
    )


def _update_inverse_hessian(
    inverse_hessian: Tensor, x_change: Tensor, grad_change: Tensor
) -> Tensor:
    """Apply the BFGS update, or double the estimate where the curvature is not positive.

    Doubling makes the steps longer in regions where the objective is concave.
    """
    curvature = (x_change * grad_change).sum(0)
    scaled_x_change = x_change / curvature
    predicted_x_change = (inverse_hessian * grad_change).sum(1)
    coefficient = 0.5 * (curvature + (grad_change * predicted_x_change).sum(0))
    # The symmetric rank-two update is this outer product plus its transpose.
    outer_product = scaled_x_change[:, None] * (coefficient * scaled_x_change - predicted_x_change)
    updated_inverse = inverse_hessian + outer_product + outer_product.transpose(0, 1)
    return torch.where(curvature > MIN_CURVATURE, updated_inverse, 2 * inverse_hessian)


def _select_problems(tensors: Sequence[Tensor], indices: Tensor) -> list[Tensor]:
    return [tensor.index_select(-1, indices) for tensor in tensors]


def _record_result(result: MinimizeResult, state: _SearchState, proposal: _StepProposal) -> None:
    """Write the current iterate of the problems in `state` to their columns of `result`."""
    indices = state.problem_indices
    is_finite = state.value.isfinite() & proposal.predicted_decrease.isfinite()
    result.x[:, indices] = state.x
    result.value[indices] = state.value
    result.variance[:, indices] = state.inverse_hessian.diagonal().t()
    result.converged[indices] = ~proposal.is_running & is_finite
    result.at_bound[indices] = ~proposal.free_mask.all(0)
