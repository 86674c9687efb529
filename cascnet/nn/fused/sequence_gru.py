"""A GRU over sequences in Triton. One program runs one direction of one sequence.

The weights stay in registers, and both kernels sum over the first axis of a weight block. Its
columns are contiguous, and `row_stride` is not specialized. The compiler then gives each thread
one column, so that a sum needs no exchange between the threads of a warp.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from cascnet.nn.fused.gru_cell import compute_gate_gradients, compute_state, load_gates
from cascnet.nn.fused.support import compute_block_size


@triton.jit
def locate_sequence(ptr: tl.tensor) -> tuple[tl.tensor, ...]:
    """Return the length of this program's sequence, its first row, and the signed row increment."""
    direction = tl.program_id(1)
    direction_count = tl.num_programs(1)
    start = tl.load(ptr + tl.program_id(0))
    length = (tl.load(ptr + tl.program_id(0) + 1) - start).to(tl.int32)
    first_row = (start + direction * (length - 1)) * direction_count + direction
    return length, first_row, (1 - 2 * direction) * direction_count


@triton.jit
def load_weights(
    weight: tl.tensor,
    row_stride: tl.tensor,
    GATE_STRIDE: tl.constexpr,
    HIDDEN: tl.constexpr,
    BLOCK_HIDDEN: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Load the recurrent weight matrices of the three gates for this program's direction."""
    row = tl.arange(0, BLOCK_HIDDEN)[:, None]
    column = tl.arange(0, BLOCK_HIDDEN)[None, :]
    weight += tl.program_id(1) * 3 * HIDDEN * HIDDEN + row * row_stride + column
    return load_gates(weight, (row < HIDDEN) & (column < HIDDEN), GATE_STRIDE)


@triton.jit(do_not_specialize=["row_stride"])
def run_sequence_forward(
    input_gates: tl.tensor,
    transposed_weight: tl.tensor,
    bias: tl.tensor,
    ptr: tl.tensor,
    states: tl.tensor,
    previous_states: tl.tensor,
    activations: tl.tensor,
    row_stride: tl.tensor,
    HIDDEN: tl.constexpr,
    BLOCK_HIDDEN: tl.constexpr,
) -> None:
    """Fill `states`, and save `previous_states` and `activations` for the backward pass."""
    length, first_row, rows_per_step = locate_sequence(ptr)
    weight_r, weight_z, weight_n = load_weights(
        transposed_weight, row_stride, HIDDEN, HIDDEN, BLOCK_HIDDEN
    )
    column = tl.arange(0, BLOCK_HIDDEN)
    mask = column < HIDDEN
    bias_r, bias_z, bias_n = load_gates(bias + tl.program_id(1) * 3 * HIDDEN + column, mask, HIDDEN)

    state = tl.zeros([BLOCK_HIDDEN], tl.float32)
    for step in tl.range(0, length, num_stages=4):
        row = first_row + step * rows_per_step
        tl.store(previous_states + row * HIDDEN + column, state, mask)
        state = compute_state(
            input_gates + row * 3 * HIDDEN + column,
            activations + row * 4 * HIDDEN + column,
            state,
            tl.sum(state[:, None] * weight_r, 0) + bias_r,
            tl.sum(state[:, None] * weight_z, 0) + bias_z,
            tl.sum(state[:, None] * weight_n, 0) + bias_n,
            mask,
            HIDDEN,
        )
        tl.store(states + row * HIDDEN + column, state, mask)


@triton.jit(do_not_specialize=["row_stride"])
def run_sequence_backward(
    weight: tl.tensor,
    ptr: tl.tensor,
    previous_states: tl.tensor,
    activations: tl.tensor,
    grad_states: tl.tensor,
    grad_input_gates: tl.tensor,
    grad_hidden_gates: tl.tensor,
    row_stride: tl.tensor,
    HIDDEN: tl.constexpr,
    BLOCK_HIDDEN: tl.constexpr,
) -> None:
    """Fill `grad_input_gates` and `grad_hidden_gates`, from the last step to the first."""
    length, first_row, rows_per_step = locate_sequence(ptr)
    weight_r, weight_z, weight_n = load_weights(
        weight, row_stride, HIDDEN * HIDDEN, HIDDEN, BLOCK_HIDDEN
    )
    column = tl.arange(0, BLOCK_HIDDEN)
    mask = column < HIDDEN

    grad_state = tl.zeros([BLOCK_HIDDEN], tl.float32)
    for reverse_step in tl.range(0, length, num_stages=4):
        row = first_row + (length - 1 - reverse_step) * rows_per_step
        grad_r, grad_z, grad_n, grad_state = compute_gate_gradients(
            activations + row * 4 * HIDDEN + column,
            grad_input_gates + row * 3 * HIDDEN + column,
            grad_hidden_gates + row * 3 * HIDDEN + column,
            grad_state + tl.load(grad_states + row * HIDDEN + column, mask, 0.0),
            tl.load(previous_states + row * HIDDEN + column, mask, 0.0),
            mask,
            HIDDEN,
        )
        products = grad_r[:, None] * weight_r + grad_z[:, None] * weight_z
        grad_state += tl.sum(products + grad_n[:, None] * weight_n, 0)


def get_launch_options(hidden_size: int) -> dict[str, Any]:
    """Return the compile-time constants and the warp count of both kernels."""
    block_size = compute_block_size(hidden_size)
    # Each thread holds 32 weights of each gate.
    warp_count = max(1, block_size**2 // 1024)
    return {"HIDDEN": hidden_size, "BLOCK_HIDDEN": block_size, "num_warps": warp_count}


class FusedSequenceGRU(torch.autograd.Function):
    """Computes the GRU states, `[row_count, direction_count, hidden_size]`, with zeros for padding.

    Args:
        input_gates: The projected inputs, `[row_count, direction_count, 3 * hidden_size]`.
        weight: `weight_hh` of each direction, `[direction_count, 3 * hidden_size, hidden_size]`.
        bias: `bias_hh` of each direction, `[direction_count, 3 * hidden_size]`.
        ptr: As in `Sequences`.
    """

    @staticmethod
    def forward(ctx: Any, input_gates: Tensor, weight: Tensor, bias: Tensor, ptr: Tensor) -> Tensor:
        direction_count, _, hidden_size = weight.shape
        states = input_gates.new_zeros(len(input_gates), direction_count, hidden_size)
        previous_states = torch.zeros_like(states)
        activations = input_gates.new_empty(len(input_gates), direction_count, 4 * hidden_size)
        with torch.cuda.device_of(weight):
            run_sequence_forward[(len(ptr) - 1, direction_count)](
                input_gates,
                weight.mT.contiguous(),
                bias,
                ptr,
                states,
                previous_states,
                activations,
                row_stride=3 * hidden_size,
                **get_launch_options(hidden_size),
            )
        ctx.save_for_backward(weight, ptr, previous_states, activations)
        return states

    @staticmethod
    def backward(ctx: Any, grad_states: Tensor) -> tuple[Tensor | None, ...]:
        weight, ptr, previous_states, activations = ctx.saved_tensors
        direction_count, gate_size, hidden_size = weight.shape
        gate_shape = (len(grad_states), direction_count, gate_size)
        grad_input_gates = weight.new_zeros(gate_shape)
        grad_hidden_gates = weight.new_zeros(gate_shape)
        run_sequence_backward[(len(ptr) - 1, direction_count)](
            weight,
            ptr,
            previous_states,
            activations,
            grad_states.contiguous(),
            grad_input_gates,
            grad_hidden_gates,
            row_stride=hidden_size,
            **get_launch_options(hidden_size),
        )
        # One product per direction: cuBLAS does not split the long inner axis of a batched one.
        grad_weight = torch.empty_like(weight)
        for direction, output in enumerate(grad_weight):
            torch.mm(grad_hidden_gates[:, direction].T, previous_states[:, direction], out=output)
        return grad_input_gates, grad_weight, grad_hidden_gates.sum(0), None
