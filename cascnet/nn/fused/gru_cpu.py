"""A GRU over trees or sequences on the CPU, as a compiled loop over the levels of a batch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cascnet.batching.trees import Levels
from cascnet.data.arrays import Array, compute_offsets
from cascnet.nn.fused.cpu_math import (
    ONE,
    compute_sigmoid,
    compute_tanh,
    limit_blas_threads,
    to_array,
)
from cascnet.utils.jit import add_scaled, compile_inline, compile_jit


class CompiledGRU(torch.autograd.Function):
    """Computes the GRU states of all rows, `[row_count, hidden_size]`.

    Inputs, states and their gradients are in the batch's order. Other arrays are sorted by level.
    Siblings share one slot, which holds their parent's state and its product with `weight`.

    Args:
        input_gates: The projected inputs, `[row_count, 3 * hidden_size]`.
        weight, bias: `weight_hh` and `bias_hh` of a `GRUCell`.
        needs_gradients: Whether to keep the activations for a backward pass.
    """

    @staticmethod
    def forward(
        ctx: Any,
        input_gates: Tensor,
        weight: Tensor,
        bias: Tensor,
        levels: Levels,
        needs_gradients: bool,
    ) -> Tensor:
        level_ptr = compute_offsets(np.array(levels.sizes))
        order = levels.order.numpy()
        row_slots, slot_nodes, slot_ptr = _assign_slots(order, levels.parent.numpy(), level_ptr)
        layout = (order, level_ptr, row_slots, slot_nodes, slot_ptr)
        with limit_blas_threads():
            states, *ctx.activations = _run_forward(
                to_array(input_gates), to_array(weight.T), to_array(bias), *layout, needs_gradients
            )
        ctx.layout = layout
        ctx.save_for_backward(weight)
        return torch.from_numpy(states)

    @staticmethod
    def backward(ctx: Any, grad_states: Tensor) -> tuple[Tensor | None, ...]:
        weight = to_array(*ctx.saved_tensors)
        previous_states, hidden_gates, gates = ctx.activations
        with limit_blas_threads():
            gradients = _run_backward(
                grad_states.numpy().copy(),
                weight,
                previous_states,
                hidden_gates,
                gates,
                *ctx.layout,
            )
        grad_input_gates, grad_hidden_gates = map(torch.from_numpy, gradients)
        grad_weight = grad_hidden_gates.T @ torch.from_numpy(previous_states)
        return grad_input_gates, grad_weight, grad_hidden_gates.sum(0), None, None


@compile_inline
def _apply_cell(
    input_gates: Array, hidden_gates: Array, previous_state: Array, gates: Array, state: Array
) -> None:
    """Fill `state`, and `gates` with the reset gate, the update gate and the candidate."""
    hidden_size = len(state)
    for column in range(2 * hidden_size):
        gates[column] = compute_sigmoid(input_gates[column] + hidden_gates[column])
    update = gates[hidden_size:]
    candidate = gates[2 * hidden_size :]
    hidden_n = hidden_gates[2 * hidden_size :]
    input_n = input_gates[2 * hidden_size :]
    for unit in range(hidden_size):
        candidate[unit] = compute_tanh(input_n[unit] + gates[unit] * hidden_n[unit])
    for unit in range(hidden_size):
        state[unit] = candidate[unit] + update[unit] * (previous_state[unit] - candidate[unit])


@compile_inline
def _compute_cell_gradients(
    gates: Array,
    hidden_gates: Array,
    previous_state: Array,
    grad_state: Array,
    grad_input: Array,
    grad_hidden: Array,
) -> None:
    """Fill `grad_input`, add to `grad_hidden`, and backpropagate `grad_state` in place."""
    hidden_size = len(grad_state)
    reset = gates[:hidden_size]
    update = gates[hidden_size:]
    candidate = gates[2 * hidden_size :]
    grad_z = grad_input[hidden_size:]
    grad_n = grad_input[2 * hidden_size :]
    hidden_n = hidden_gates[2 * hidden_size :]
    grad_hidden_n = grad_hidden[2 * hidden_size :]
    for unit in range(hidden_size):
        tanh_derivative = ONE - candidate[unit] * candidate[unit]
        grad_n[unit] = grad_state[unit] * (ONE - update[unit]) * tanh_derivative
    for unit in range(hidden_size):
        grad_z[unit] = grad_state[unit] * (previous_state[unit] - candidate[unit])
    for unit in range(hidden_size):
        grad_input[unit] = grad_n[unit] * hidden_n[unit]
    for column in range(2 * hidden_size):
        grad_input[column] *= gates[column] * (ONE - gates[column])
        grad_hidden[column] += grad_input[column]
    for unit in range(hidden_size):
        grad_hidden_n[unit] += grad_n[unit] * reset[unit]
        grad_state[unit] *= update[unit]


@compile_jit
def _assign_slots(order: Array, parent: Array, level_ptr: Array) -> tuple[Array, Array, Array]:
    """Return each row's slot, the node of each slot's parent, and the levels' offsets in slots.

    All roots have slot 0, whose parent's state is zero.
    """
    row_slots = np.zeros(len(order), np.int64)
    slot_nodes = np.zeros(len(order) + 1, np.int64)
    child_slots = np.zeros(len(order), np.int64)
    slot_ptr = np.zeros_like(level_ptr)
    slot_count = 1
    slot_ptr[1] = slot_count
    for level in range(1, len(level_ptr) - 1):
        for row in range(level_ptr[level], level_ptr[level + 1]):
            parent_row = level_ptr[level - 1] + parent[row]
            if not child_slots[parent_row]:
                child_slots[parent_row] = slot_count
                slot_nodes[slot_count] = order[parent_row]
                slot_count += 1
            row_slots[row] = child_slots[parent_row]
        slot_ptr[level + 1] = slot_count
    return row_slots, slot_nodes, slot_ptr


@compile_jit
def _run_forward(
    input_gates: Array,
    transposed_weight: Array,
    bias: Array,
    order: Array,
    level_ptr: Array,
    row_slots: Array,
    slot_nodes: Array,
    slot_ptr: Array,
    needs_gradients: bool,
) -> tuple[Array, Array, Array, Array]:
    """Return the states, the slots' parent states and hidden gates, and the rows' gates."""
    hidden_size = len(transposed_weight)
    states = np.empty((len(order), hidden_size), np.float32)
    slot_count = slot_ptr[-1] if needs_gradients else np.diff(slot_ptr).max()
    previous_states = np.empty((slot_count, hidden_size), np.float32)
    hidden_gates = np.empty((slot_count, 3 * hidden_size), np.float32)
    gates = np.empty((len(order) if needs_gradients else 1, 3 * hidden_size), np.float32)
    for level in range(len(level_ptr) - 1):
        offset = 0 if needs_gradients else slot_ptr[level]
        start = slot_ptr[level] - offset
        stop = slot_ptr[level + 1] - offset
        previous_states[start:stop] = 0
        if level > 0:
            for slot in range(start, stop):
                add_scaled(previous_states[slot], states[slot_nodes[slot + offset]], ONE)
        np.dot(previous_states[start:stop], transposed_weight, hidden_gates[start:stop])
        for slot in range(start, stop):
            add_scaled(hidden_gates[slot], bias, ONE)
        for row in range(level_ptr[level], level_ptr[level + 1]):
            node = order[row]
            slot = row_slots[row] - offset
            row_gates = gates[row if needs_gradients else 0]
            _apply_cell(
                input_gates[node],
                hidden_gates[slot],
                previous_states[slot],
                row_gates,
                states[node],
            )
    return states, previous_states, hidden_gates, gates


@compile_jit
def _run_backward(
    grad_states: Array,
    weight: Array,
    previous_states: Array,
    hidden_gates: Array,
    gates: Array,
    order: Array,
    level_ptr: Array,
    row_slots: Array,
    slot_nodes: Array,
    slot_ptr: Array,
) -> tuple[Array, Array]:
    """Return the gradients of the input gates and the hidden gates. Overwrite `grad_states`."""
    grad_input = np.empty_like(gates)
    grad_hidden = np.zeros_like(hidden_gates)
    for level in range(len(level_ptr) - 2, -1, -1):
        for row in range(level_ptr[level], level_ptr[level + 1]):
            node = order[row]
            slot = row_slots[row]
            _compute_cell_gradients(
                gates[row],
                hidden_gates[slot],
                previous_states[slot],
                grad_states[node],
                grad_input[node],
                grad_hidden[slot],
            )
            if level > 0:
                add_scaled(grad_states[slot_nodes[slot]], grad_states[node], ONE)
        if level > 0:
            start = slot_ptr[level]
            stop = slot_ptr[level + 1]
            grad_previous = np.dot(grad_hidden[start:stop], weight)
            for slot in range(start, stop):
                add_scaled(grad_states[slot_nodes[slot]], grad_previous[slot - start], ONE)
    return grad_input, grad_hidden
