"""The linear recurrence that evaluates an exponential kernel at n events in O(n)."""

from typing import Any

import torch
from torch import Tensor

from cascnet.data.arrays import Array
from cascnet.utils.jit import compile_jit


def compute_decayed_sums(gaps: Tensor, marks: Tensor, rate: Tensor) -> Tensor:
    """Compute at each event the sum of `mark * exp(-rate * age)` over the earlier events.

    Args:
        gaps: The time from each event to the next, `[cascade_count, event_count]`.
        marks: The weight of each event, with the shape of `gaps`.
        rate: The decay rate, `[cascade_count]`. It is the only input that receives a gradient.

    Returns:
        `[cascade_count, event_count]`, in which column `i` is the sum just before event `i + 1`.
    """
    return _DecayedSums.apply(gaps, marks, rate)


def compute_decayed_basis(gaps: Tensor, marks: Tensor, rates: Tensor) -> Tensor:
    """Evaluate `compute_decayed_sums` at each of the `rates`, which all cascades share.

    Returns:
        `[cascade_count, rate_count, event_count]`.
    """
    decay = (gaps[:, None] * -rates[:, None]).exp_()
    return _solve_recurrence(decay, marks[:, None].expand_as(decay))


class _DecayedSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gaps: Tensor, marks: Tensor, rate: Tensor) -> Tensor:
        decay = (gaps * -rate[:, None]).exp_()
        sums = _solve_recurrence(decay[:, None].clone(), marks[:, None])[:, 0]
        ctx.save_for_backward(gaps, marks, decay, sums)
        return sums

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[None, None, Tensor]:
        # The sums of `mark * age * decay` satisfy the same recurrence, with the forward sums
        # multiplied by the gaps as inputs.
        gaps, marks, decay, sums = ctx.saved_tensors
        inputs = marks.clone()
        inputs[:, 1:] += sums[:, :-1]
        age_weighted_sums = _solve_recurrence(decay[:, None], inputs.mul_(gaps)[:, None])[:, 0]
        return None, None, -age_weighted_sums.mul_(grad_output).sum(1)


def _solve_recurrence(decay: Tensor, inputs: Tensor) -> Tensor:
    """Compute `s[i] = decay[i] * (s[i - 1] + inputs[i])` along the last axis.

    The contents of `decay` are overwritten.
    """
    if decay.is_cuda:
        return scan_in_parallel(decay, inputs)
    _scan_in_sequence(decay.numpy(), inputs.numpy())
    return decay


def scan_in_parallel(decay: Tensor, inputs: Tensor) -> Tensor:
    """Solve the recurrence in log2(n) passes (a Hillis-Steele scan), overwriting `decay`.

    This suits a GPU, whereas a single sequential pass is faster on a CPU.
    """
    sums = decay * inputs
    stride = 1
    while stride < decay.shape[-1]:
        sums[..., stride:] += decay[..., stride:] * sums[..., :-stride]
        decay[..., stride:] = decay[..., stride:] * decay[..., :-stride]
        stride *= 2
    return sums


@compile_jit
def _scan_in_sequence(decay: Array, inputs: Array) -> None:
    """Solve the recurrence in one pass, and store the result in `decay`."""
    cascade_count, rate_count, event_count = decay.shape
    for cascade_index in range(cascade_count):
        for rate_index in range(rate_count):
            total = 0.0
            for event_index in range(event_count):
                total += inputs[cascade_index, rate_index, event_index]
                total *= decay[cascade_index, rate_index, event_index]
                decay[cascade_index, rate_index, event_index] = total
