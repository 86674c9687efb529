"""A GRU in torch's operators that processes all nodes of the same depth (a level) in one step."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cascnet.batching.trees import Levels

aten = torch.ops.aten


def sort_by_level(rows: Tensor, levels: Levels) -> Tensor:
    """Permute `rows`, `[row_count, ...]`, from the order of the batch to the order of `levels`."""
    return _Permutation.apply(rows, levels.order, levels.inverse)


def restore_batch_order(rows: Tensor, levels: Levels) -> Tensor:
    """Invert `sort_by_level`."""
    return _Permutation.apply(rows, levels.inverse, levels.order)


class _Permutation(torch.autograd.Function):
    """Permutes rows. Its backward pass is a gather, which is faster than autograd's scatter."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, order: Tensor, inverse_order: Tensor) -> Tensor:
        ctx.save_for_backward(inverse_order)
        return rows.index_select(0, order)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None]:
        (inverse_order,) = ctx.saved_tensors
        return grad_output.index_select(0, inverse_order), None, None


def run_level_gru(
    inputs: Tensor,
    weights: Sequence[Tensor],
    level_sizes: list[int],
    parent_indices: Tensor | None = None,
) -> Tensor:
    """Return the GRU states of rows that are sorted by level, `[row_count, hidden_size]`.

    Without `parent_indices`, the inputs, the weights and the result may have a leading axis of
    independent GRUs.

    Args:
        inputs: `[row_count, input_size]`.
        weights: `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`, as in `torch.nn.GRUCell`.
        level_sizes: The row count of each level.
        parent_indices: The index of each row's parent within the previous level, `[row_count]`.
            If it is None, the rows have the layout of a `PackedSequence`.
    """
    dtype = inputs.dtype
    if torch.is_autocast_enabled(inputs.device.type):
        dtype = torch.get_autocast_dtype(inputs.device.type)
    inputs = inputs.to(dtype)
    weights = [weight.to(dtype) for weight in weights]
    return _LevelRecurrence.apply(inputs, *weights, level_sizes, parent_indices)


class _LevelRecurrence(torch.autograd.Function):
    """Implements `run_level_gru`, with the equations of `torch.nn.GRUCell`.

    The backward pass is explicit, because autograd's overhead would dominate small levels. Every
    operation that does not depend on another level is applied to all rows outside the loops.

    The buffer `gates` holds in turn the projected inputs, the three gates, and their gradients.
    `hidden_n` is the recurrent term of the candidate state, W_hn h + b_hn.
    """

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight_ih: Tensor,
        weight_hh: Tensor,
        bias_ih: Tensor,
        bias_hh: Tensor,
        level_sizes: list[int],
        parent_indices: Tensor | None,
    ) -> Tensor:
        hidden_size = weight_hh.shape[-1]
        transposed_weight = weight_hh.mT
        gates = (inputs @ weight_ih.mT).add_((bias_ih + bias_hh)[..., None, :])
        sigmoid_gates = gates[..., : 2 * hidden_size]
        resets, updates, candidates = gates.split(hidden_size, -1)
        # b_hn is multiplied by the reset gate, so it is added to `hidden_n` instead.
        bias_hn = bias_hh[..., None, 2 * hidden_size :]
        candidates.sub_(bias_hn)
        states = torch.empty_like(resets)
        previous_states = torch.empty_like(resets)
        all_hidden_n = torch.empty_like(resets)

        buffers = (
            states,
            previous_states,
            all_hidden_n,
            sigmoid_gates,
            resets,
            updates,
            candidates,
        )
        parent_level_state = None
        for parents, views in _split_levels(buffers, level_sizes, parent_indices):
            state, previous_state, hidden_n, reset_and_update, reset, update, candidate = views
            if parent_level_state is None:
                previous_state.zero_()
                hidden_n.copy_(bias_hn)
            else:
                if parents is None:
                    previous_state.copy_(parent_level_state.narrow(-2, 0, state.shape[-2]))
                else:
                    previous_state.copy_(parent_level_state[parents])
                projection = previous_state @ transposed_weight
                projection_rz, projection_n = projection.split(2 * hidden_size, -1)
                reset_and_update.add_(projection_rz)
                torch.add(projection_n, bias_hn, out=hidden_n)
            reset_and_update.sigmoid_()
            candidate.addcmul_(reset, hidden_n).tanh_()
            parent_level_state = torch.lerp(candidate, previous_state, update, out=state)

        ctx.save_for_backward(
            inputs, weight_ih, weight_hh, gates, previous_states, all_hidden_n, parent_indices
        )
        ctx.level_sizes = level_sizes
        return states

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight_ih, weight_hh, gates, previous_states, hidden_n, parent_indices = (
            ctx.saved_tensors
        )
        hidden_size = weight_hh.shape[-1]
        resets, updates, candidates = gates.split(hidden_size, -1)
        update_gates = updates.clone()

        # The derivative of a state with respect to its candidate's pre-activation.
        candidate_derivatives = 1 - updates
        aten.tanh_backward(candidate_derivatives, candidates, grad_input=candidate_derivatives)
        # Overwrite each gate with the state's derivative with respect to its recurrent term.
        state_differences = torch.sub(previous_states, candidates, out=candidates)
        aten.sigmoid_backward(state_differences, updates, grad_input=updates)
        torch.mul(candidate_derivatives, resets, out=candidates)
        aten.sigmoid_backward(hidden_n.mul_(candidate_derivatives), resets, grad_input=resets)

        # From the deepest level to the roots, multiply the derivatives by the states' gradients.
        grad_states = hidden_n.copy_(grad_output)
        levels = _split_levels((grad_states, update_gates, gates), ctx.level_sizes, parent_indices)
        for depth in reversed(range(len(levels))):
            parents, (grad_state, update, grad_gates) = levels[depth]
            grad_gates.unflatten(-1, (3, hidden_size)).mul_(grad_state.unsqueeze(-2))
            if depth == 0:
                break
            grad_previous = (grad_gates @ weight_hh).addcmul_(grad_state, update)
            _, (grad_parent_level, _, _) = levels[depth - 1]
            if parents is None:
                grad_parent_level.narrow(-2, 0, grad_previous.shape[-2]).add_(grad_previous)
            else:
                grad_parent_level.index_add_(0, parents, grad_previous)
        grad_weight_hh = gates.mT @ previous_states
        grad_bias_hh = gates.sum(-2)

        # The input terms have the same gradients, except that the candidate's lacks the reset gate.
        torch.mul(candidate_derivatives, grad_states, out=candidates)
        grad_inputs = gates @ weight_ih if ctx.needs_input_grad[0] else None
        grad_weight_ih = gates.mT @ inputs
        grad_bias_ih = gates.sum(-2)
        return grad_inputs, grad_weight_ih, grad_weight_hh, grad_bias_ih, grad_bias_hh, None, None


def _split_levels(
    buffers: Sequence[Tensor], level_sizes: list[int], parent_indices: Tensor | None
) -> list[tuple[Tensor | None, tuple[Tensor, ...]]]:
    """Return, for each level, its parent indices and a view of its rows in each of `buffers`."""
    views = zip(*(buffer.split(level_sizes, -2) for buffer in buffers), strict=True)
    if parent_indices is None:
        return [(None, level_views) for level_views in views]
    return list(zip(parent_indices.split(level_sizes), views, strict=True))
