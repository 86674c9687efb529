"""CasCN's graph recurrence in Triton. One program runs all snapshots of one cascade.

A program processes its nodes in blocks and passes states between snapshots through global memory,
so one compiled kernel supports trees of every size. The four gates of a hidden unit are adjacent
columns here, so one matrix product computes all of them.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from cascnet.models.neural.cascn.snapshots import Snapshots
from cascnet.models.neural.cascn.triton_cell import apply_cell, compute_cell_gradients
from cascnet.nn.fused.support import compute_block_size, get_dot_precision


@triton.jit(do_not_specialize=["max_nodes", "max_steps"])
def run_graph_forward(
    input_weight: tl.tensor,
    bias: tl.tensor,
    weight: tl.tensor,
    polynomials: tl.tensor,
    columns: tl.tensor,
    multiplicity: tl.tensor,
    node_counts: tl.tensor,
    step_counts: tl.tensor,
    state_ends: tl.tensor,
    input_gates: tl.tensor,
    states: tl.tensor,
    memories: tl.tensor,
    all_terms: tl.tensor,
    all_gates: tl.tensor,
    sums: tl.tensor,
    max_nodes: tl.tensor,
    max_steps: tl.tensor,
    HIDDEN: tl.constexpr,
    ORDER: tl.constexpr,
    BLOCK_NODES: tl.constexpr,
    IS_LSTM: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Fill `sums`, and save `memories`, `all_terms` and `all_gates` for the backward pass."""
    cascade = tl.program_id(0).to(tl.int64)
    node_count = tl.load(node_counts + cascade).to(tl.int32)
    step_count = tl.load(step_counts + cascade).to(tl.int32)
    first_row = tl.load(state_ends + cascade) - node_count * step_count
    polynomials += cascade * max_nodes * ORDER * max_nodes
    unit = tl.arange(0, HIDDEN)
    term = tl.arange(0, ORDER * HIDDEN)
    gate = tl.arange(0, 4 * HIDDEN)
    block = tl.arange(0, BLOCK_NODES)
    term_block = tl.arange(0, BLOCK_NODES * ORDER)
    recurrent_weight = tl.load(weight + term[:, None] * 4 * HIDDEN + gate[None, :])
    initial_gates = tl.load(bias + gate)[None, :]

    for step in range(step_count):
        step_row = first_row + step * node_count
        previous_count = tl.where(step > 0, node_count, 0)
        state_sum = tl.zeros([HIDDEN], tl.float32)
        for start in range(0, node_count, BLOCK_NODES):
            node = start + block[:, None]
            mask = node < node_count
            row = step_row + node
            has_previous = node < previous_count
            node_row = cascade * max_nodes + node

            # A snapshot adds one column to the adjacency matrix, and one term to the input gates.
            running_gates = input_gates + node_row * 4 * HIDDEN + gate[None, :]
            gates = tl.load(running_gates, has_previous, 0.0)
            column = columns + ((cascade * max_steps + step) * max_nodes + node) * ORDER
            for degree in tl.static_range(ORDER):
                step_weight = tl.load(input_weight + (step * ORDER + degree) * 4 * HIDDEN + gate)
                gates += tl.load(column + degree, mask, 0.0) * step_weight[None, :]
            memory = tl.load(
                memories + (row - node_count) * HIDDEN + unit[None, :], has_previous, 0.0
            )
            node_weight = tl.load(multiplicity + node_row, mask, 0.0)

            terms = tl.zeros([BLOCK_NODES * ORDER, HIDDEN], tl.float32)
            term_row = start * ORDER + term_block[:, None]
            for source_start in range(0, node_count, BLOCK_NODES):
                source = source_start + block
                is_source = source < previous_count
                polynomial = tl.load(
                    polynomials + term_row * max_nodes + source[None, :],
                    (term_row < node_count * ORDER) & is_source[None, :],
                    0.0,
                )
                previous_row = step_row - node_count + source[:, None]
                previous_state = tl.load(
                    states + previous_row * HIDDEN + unit[None, :], is_source[:, None], 0.0
                )
                terms = tl.dot(polynomial, previous_state, terms, input_precision=PRECISION)
            node_terms = tl.reshape(terms, [BLOCK_NODES, ORDER * HIDDEN])

            tl.store(running_gates, gates, mask)
            gates += initial_gates + tl.dot(node_terms, recurrent_weight, input_precision=PRECISION)
            state, memory = apply_cell(gates, memory, IS_LSTM)
            tl.store(states + row * HIDDEN + unit[None, :], state, mask)
            tl.store(memories + row * HIDDEN + unit[None, :], memory, mask)
            tl.store(all_terms + row * ORDER * HIDDEN + term[None, :], node_terms, mask)
            tl.store(all_gates + row * 4 * HIDDEN + gate[None, :], gates, mask)
            state_sum += tl.sum(state * node_weight, 0)
        tl.store(sums + (cascade * max_steps + step) * HIDDEN + unit, state_sum)
        tl.debug_barrier()  # The next snapshot reads states that other threads wrote.


@triton.jit(do_not_specialize=["max_nodes", "max_steps"])
def run_graph_backward(
    weight: tl.tensor,
    polynomials: tl.tensor,
    columns: tl.tensor,
    multiplicity: tl.tensor,
    node_counts: tl.tensor,
    step_counts: tl.tensor,
    state_ends: tl.tensor,
    memories: tl.tensor,
    all_gates: tl.tensor,
    grad_sums: tl.tensor,
    grad_input_gates: tl.tensor,
    grad_memories: tl.tensor,
    grad_terms: tl.tensor,
    grad_all_gates: tl.tensor,
    grad_input_weight: tl.tensor,
    max_nodes: tl.tensor,
    max_steps: tl.tensor,
    HIDDEN: tl.constexpr,
    ORDER: tl.constexpr,
    BLOCK_NODES: tl.constexpr,
    IS_LSTM: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Run the snapshots in reverse.

    `grad_memories` and `grad_terms` have two halves per cascade. A snapshot reads the half that the
    following snapshot wrote, and writes the other.
    """
    cascade = tl.program_id(0).to(tl.int64)
    node_count = tl.load(node_counts + cascade).to(tl.int32)
    step_count = tl.load(step_counts + cascade).to(tl.int32)
    first_row = tl.load(state_ends + cascade) - node_count * step_count
    polynomials += cascade * max_nodes * ORDER * max_nodes
    unit = tl.arange(0, HIDDEN)
    term = tl.arange(0, ORDER * HIDDEN)
    gate = tl.arange(0, 4 * HIDDEN)
    block = tl.arange(0, BLOCK_NODES)
    term_block = tl.arange(0, BLOCK_NODES * ORDER)
    degrees = tl.arange(0, ORDER)[:, None]
    transposed_weight = tl.load(weight + term[None, :] * 4 * HIDDEN + gate[:, None])

    for reverse_step in range(step_count):
        step = step_count - 1 - reverse_step
        step_index = cascade * max_steps + step
        previous_count = tl.where(step > 0, node_count, 0)
        next_count = tl.where(reverse_step > 0, node_count, 0)
        read_half = (2 * cascade + step % 2) * max_nodes
        write_half = (2 * cascade + 1 - step % 2) * max_nodes
        grad_sum = tl.load(grad_sums + step_index * HIDDEN + unit)[None, :]
        grad_step_weight = tl.zeros([ORDER, 4 * HIDDEN], tl.float32)
        for start in range(0, node_count, BLOCK_NODES):
            node = start + block[:, None]
            mask = node < node_count
            row = first_row + step * node_count + node
            has_previous = node < previous_count
            has_next = node < next_count
            node_row = cascade * max_nodes + node
            gates = tl.load(all_gates + row * 4 * HIDDEN + gate[None, :], mask, 0.0)
            previous_memory = tl.load(
                memories + (row - node_count) * HIDDEN + unit[None, :], has_previous, 0.0
            )
            grad_memory = tl.load(
                grad_memories + (read_half + node) * HIDDEN + unit[None, :], has_next, 0.0
            )
            running_grad = grad_input_gates + node_row * 4 * HIDDEN + gate[None, :]
            grad_input = tl.load(running_grad, has_next, 0.0)

            grad_state = tl.load(multiplicity + node_row, mask, 0.0) * grad_sum
            for target_start in range(0, node_count * ORDER, BLOCK_NODES * ORDER):
                target = target_start + term_block
                is_target = target < next_count * ORDER
                polynomial = tl.load(
                    polynomials + target[None, :] * max_nodes + node, mask & is_target[None, :], 0.0
                )
                target_row = read_half * ORDER + target[:, None]
                grad_target = tl.load(
                    grad_terms + target_row * HIDDEN + unit[None, :], is_target[:, None], 0.0
                )
                grad_state = tl.dot(polynomial, grad_target, grad_state, input_precision=PRECISION)

            grad_gates, grad_memory = compute_cell_gradients(
                gates, previous_memory, grad_state, grad_memory, IS_LSTM
            )
            tl.store(
                grad_terms + (write_half + node) * ORDER * HIDDEN + term[None, :],
                tl.dot(grad_gates, transposed_weight, input_precision=PRECISION),
                mask,
            )
            tl.store(
                grad_memories + (write_half + node) * HIDDEN + unit[None, :], grad_memory, mask
            )
            tl.store(grad_all_gates + row * 4 * HIDDEN + gate[None, :], grad_gates, mask)
            grad_input += grad_gates
            tl.store(running_grad, grad_input, mask)
            column = columns + (step_index * max_nodes + node) * ORDER
            for degree in tl.static_range(ORDER):
                grad_row = tl.sum(tl.load(column + degree, mask, 0.0) * grad_input, 0)
                grad_step_weight += tl.where(degrees == degree, grad_row[None, :], 0.0)
        step_weight_offset = (step_index * ORDER + degrees) * 4 * HIDDEN + gate[None, :]
        tl.store(grad_input_weight + step_weight_offset, grad_step_weight)
        tl.debug_barrier()


def get_launch_options(hidden_size: int, order: int, is_lstm: bool) -> dict[str, Any]:
    """Return the compile-time constants and the compiler options of both kernels."""
    return {
        "HIDDEN": hidden_size,
        "ORDER": order,
        "BLOCK_NODES": 32 if order <= 2 else 16,
        "IS_LSTM": is_lstm,
        "PRECISION": get_dot_precision(),
        "num_warps": 8,
        "num_stages": 1,  # Prefetching would read states before they are written.
    }


def run_recurrence(
    input_weight: Tensor,
    bias: Tensor,
    weight: Tensor,
    polynomials: Tensor,
    columns: Tensor,
    snapshots: Snapshots,
    is_lstm: bool,
) -> Tensor:
    """Run the kernels, with the arguments and the result of `chebyshev.run_recurrence`.

    The order and the hidden size are padded to powers of two. Padding units have zero weights, so
    their states remain zero.
    """
    order = polynomials.shape[2]
    hidden_size = len(bias) // 4
    term_padding = triton.next_power_of_2(order) - order
    unit_padding = compute_block_size(hidden_size) - hidden_size

    def interleave_gates(tensor: Tensor, *padding: int) -> Tensor:
        gates = tensor.unflatten(-1, (4, hidden_size)).mT
        return _pad_tensor(gates, 0, 0, 0, unit_padding, *padding).flatten(-2)

    weight = weight.unflatten(0, (order, hidden_size))
    sums = _FusedGraphRecurrence.apply(
        interleave_gates(input_weight, 0, term_padding),
        interleave_gates(bias),
        interleave_gates(weight, 0, unit_padding, 0, term_padding).flatten(0, 1),
        _pad_tensor(polynomials, 0, 0, 0, term_padding).contiguous(),
        _pad_tensor(columns, 0, term_padding).contiguous(),
        snapshots,
        is_lstm,
    )
    return sums[..., :hidden_size] if unit_padding else sums


def _pad_tensor(tensor: Tensor, *padding: int) -> Tensor:
    return torch.nn.functional.pad(tensor, padding) if any(padding) else tensor


class _FusedGraphRecurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        input_weight: Tensor,
        bias: Tensor,
        weight: Tensor,
        polynomials: Tensor,
        columns: Tensor,
        snapshots: Snapshots,
        is_lstm: bool,
    ) -> Tensor:
        batch_size, max_steps, max_nodes, order = columns.shape
        hidden_size = len(bias) // 4
        node_counts = snapshots.node_counts
        step_counts = snapshots.step_counts
        state_ends = (node_counts * step_counts).cumsum(0)
        graph = (polynomials, columns, snapshots.multiplicity, node_counts, step_counts, state_ends)
        input_gates = bias.new_empty(batch_size, max_nodes, 4 * hidden_size)
        states, memories = bias.new_empty(2, snapshots.state_count, hidden_size)
        terms = bias.new_zeros(snapshots.state_count, order * hidden_size)
        gates = bias.new_empty(snapshots.state_count, 4 * hidden_size)
        sums = bias.new_zeros(batch_size, max_steps, hidden_size)
        ctx.options = get_launch_options(hidden_size, order, is_lstm)
        with torch.cuda.device_of(weight):
            run_graph_forward[(batch_size,)](
                input_weight,
                bias,
                weight,
                *graph,
                input_gates,
                states,
                memories,
                terms,
                gates,
                sums,
                max_nodes,
                max_steps,
                **ctx.options,
            )
        ctx.save_for_backward(terms, weight, *graph, memories, gates)
        return sums

    @staticmethod
    def backward(ctx: Any, grad_sums: Tensor) -> tuple[Tensor | None, ...]:
        terms, weight, polynomials, columns, *graph_sizes, memories, gates = ctx.saved_tensors
        batch_size, max_steps, max_nodes, order = columns.shape
        hidden_size = grad_sums.shape[2]
        grad_input_gates = weight.new_zeros(batch_size * max_nodes, 4 * hidden_size)
        grad_memories = weight.new_empty(batch_size, 2, max_nodes, hidden_size)
        grad_terms = weight.new_empty(batch_size, 2, max_nodes, order * hidden_size)
        grad_gates = weight.new_zeros(len(terms), 4 * hidden_size)
        grad_input_weight = weight.new_zeros(batch_size, max_steps, order, 4 * hidden_size)
        run_graph_backward[(batch_size,)](
            weight,
            polynomials,
            columns,
            *graph_sizes,
            memories,
            gates,
            grad_sums.contiguous(),
            grad_input_gates,
            grad_memories,
            grad_terms,
            grad_gates,
            grad_input_weight,
            max_nodes,
            max_steps,
            **ctx.options,
        )
        grad_bias = grad_input_gates.sum(0)
        grad_weight = terms.T @ grad_gates
        return grad_input_weight.sum(0), grad_bias, grad_weight, None, None, None, None
