"""A GRU over trees in Triton. One program runs all nodes of one cascade.

A program processes its nodes in blocks of consecutive rows in which no node is another's parent.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from cascnet.nn.fused.gru_cell import compute_gate_gradients, compute_state, load_gates
from cascnet.nn.fused.support import compute_block_size, get_dot_precision


@triton.jit
def run_tree_forward(
    input_gates: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    ptr: tl.tensor,
    parents: tl.tensor,
    states: tl.tensor,
    previous_states: tl.tensor,
    activations: tl.tensor,
    HIDDEN: tl.constexpr,
    BLOCK_HIDDEN: tl.constexpr,
    BLOCK_NODES: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Fill `states`, and save `previous_states` and `activations` for the backward pass."""
    first_row = tl.load(ptr + tl.program_id(0))
    node_count = (tl.load(ptr + tl.program_id(0) + 1) - first_row).to(tl.int32)
    column = tl.arange(0, BLOCK_HIDDEN)[None, :]
    inner_index = tl.arange(0, BLOCK_HIDDEN)[:, None]
    is_column = column < HIDDEN
    weight_r, weight_z, weight_n = load_gates(
        weight + column * HIDDEN + inner_index, is_column & (inner_index < HIDDEN), HIDDEN * HIDDEN
    )
    bias_r, bias_z, bias_n = load_gates(bias + column, is_column, HIDDEN)

    start = node_count * 0
    while start < node_count:
        node = start + tl.arange(0, BLOCK_NODES)
        parent = tl.load(parents + first_row + node, node < node_count, node_count)
        stop = tl.min(tl.where(parent >= start, node, start + BLOCK_NODES), 0)
        mask = (node < stop)[:, None] & is_column
        row = first_row + node[:, None]
        parent_offset = (first_row + parent[:, None]) * HIDDEN + column
        parent_state = tl.load(states + parent_offset, mask & (parent >= 0)[:, None], 0.0)
        state = compute_state(
            input_gates + row * 3 * HIDDEN + column,
            activations + row * 4 * HIDDEN + column,
            parent_state,
            tl.dot(parent_state, weight_r, input_precision=PRECISION) + bias_r,
            tl.dot(parent_state, weight_z, input_precision=PRECISION) + bias_z,
            tl.dot(parent_state, weight_n, input_precision=PRECISION) + bias_n,
            mask,
            HIDDEN,
        )
        tl.store(states + row * HIDDEN + column, state, mask)
        tl.store(previous_states + row * HIDDEN + column, parent_state, mask)
        tl.debug_barrier()  # The next block reads states that other threads wrote.
        start = stop


@triton.jit
def run_tree_backward(
    weight: tl.tensor,
    ptr: tl.tensor,
    parents: tl.tensor,
    previous_states: tl.tensor,
    activations: tl.tensor,
    grad_states: tl.tensor,
    grad_input_gates: tl.tensor,
    grad_hidden_gates: tl.tensor,
    HIDDEN: tl.constexpr,
    BLOCK_HIDDEN: tl.constexpr,
    BLOCK_NODES: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Accumulate each node's gradient into its parent's row of `grad_states`, leaves first."""
    first_row = tl.load(ptr + tl.program_id(0))
    stop = (tl.load(ptr + tl.program_id(0) + 1) - first_row).to(tl.int32)
    column = tl.arange(0, BLOCK_HIDDEN)[None, :]
    inner_index = tl.arange(0, BLOCK_HIDDEN)[:, None]
    is_column = column < HIDDEN
    weight_r, weight_z, weight_n = load_gates(
        weight + inner_index * HIDDEN + column, is_column & (inner_index < HIDDEN), HIDDEN * HIDDEN
    )

    while stop > 0:
        node = stop - BLOCK_NODES + tl.arange(0, BLOCK_NODES)
        parent = tl.load(parents + first_row + node, node >= 0, -1)
        start = tl.maximum(tl.max(parent, 0) + 1, stop - BLOCK_NODES)
        parent = tl.where(node >= start, parent, -1)
        mask = (node >= start)[:, None] & is_column
        row = first_row + node[:, None]
        grad_r, grad_z, grad_n, grad_parent_state = compute_gate_gradients(
            activations + row * 4 * HIDDEN + column,
            grad_input_gates + row * 3 * HIDDEN + column,
            grad_hidden_gates + row * 3 * HIDDEN + column,
            tl.load(grad_states + row * HIDDEN + column, mask, 0.0),
            tl.load(previous_states + row * HIDDEN + column, mask, 0.0),
            mask,
            HIDDEN,
        )
        grad_parent_state = tl.dot(grad_r, weight_r, grad_parent_state, input_precision=PRECISION)
        grad_parent_state = tl.dot(grad_z, weight_z, grad_parent_state, input_precision=PRECISION)
        grad_parent_state = tl.dot(grad_n, weight_n, grad_parent_state, input_precision=PRECISION)

        # The first sibling writes the sum of all. Atomic additions would have no fixed order.
        is_sibling = parent[:, None] == parent[None, :]
        grad_sum = tl.dot(is_sibling.to(tl.float32), grad_parent_state, input_precision=PRECISION)
        first_sibling = tl.min(tl.where(is_sibling, node[None, :], stop), 1)
        is_writer = ((first_sibling == node) & (parent >= 0))[:, None] & is_column
        grad_pointer = grad_states + (first_row + parent[:, None]) * HIDDEN + column
        tl.store(grad_pointer, tl.load(grad_pointer, is_writer, 0.0) + grad_sum, is_writer)
        tl.debug_barrier()
        stop = start


def get_launch_options(hidden_size: int) -> dict[str, Any]:
    """Return the compile-time constants and the warp count of both kernels."""
    return {
        "HIDDEN": hidden_size,
        "BLOCK_HIDDEN": compute_block_size(hidden_size),
        "BLOCK_NODES": 64,
        "PRECISION": get_dot_precision(),
        "num_warps": 8,
    }


class FusedTreeGRU(torch.autograd.Function):
    """Computes the GRU states, `[node_count, hidden_size]`, with zeros for padding nodes.

    Args:
        input_gates: The projected inputs, `[node_count, 3 * hidden_size]`.
        weight, bias: `weight_hh` and `bias_hh` of a `GRUCell`.
        ptr, parent: As in `Trees`.
    """

    @staticmethod
    def forward(
        ctx: Any, input_gates: Tensor, weight: Tensor, bias: Tensor, ptr: Tensor, parent: Tensor
    ) -> Tensor:
        node_count = len(input_gates)
        hidden_size = weight.shape[1]
        states = input_gates.new_zeros(node_count, hidden_size)
        previous_states = torch.zeros_like(states)
        activations = input_gates.new_empty(node_count, 4 * hidden_size)
        ctx.options = get_launch_options(hidden_size)
        with torch.cuda.device_of(weight):
            run_tree_forward[(len(ptr) - 1,)](
                input_gates,
                weight,
                bias,
                ptr,
                parent,
                states,
                previous_states,
                activations,
                **ctx.options,
            )
        ctx.save_for_backward(weight, ptr, parent, previous_states, activations)
        return states

    @staticmethod
    def backward(ctx: Any, grad_states: Tensor) -> tuple[Tensor | None, ...]:
        weight, ptr, parent, previous_states, activations = ctx.saved_tensors
        grad_input_gates, grad_hidden_gates = weight.new_zeros(2, len(grad_states), len(weight))
        run_tree_backward[(len(ptr) - 1,)](
            weight,
            ptr,
            parent,
            previous_states,
            activations,
            grad_states.clone(memory_format=torch.contiguous_format),
            grad_input_gates,
            grad_hidden_gates,
            **ctx.options,
        )
        grad_weight = grad_hidden_gates.T @ previous_states
        return grad_input_gates, grad_weight, grad_hidden_gates.sum(0), None, None
