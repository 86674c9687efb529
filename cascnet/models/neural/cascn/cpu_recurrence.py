"""CasCN's graph recurrence on the CPU, as compiled loops over each cascade's snapshots."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cascnet.data.arrays import Array
from cascnet.models.neural.cascn.snapshots import Snapshots
from cascnet.nn.fused.cpu_math import (
    ONE,
    compute_sigmoid,
    compute_tanh,
    limit_blas_threads,
    to_array,
)
from cascnet.utils.jit import add_scaled, compile_inline, compile_jit

# With fewer node states than this, starting a thread takes more time than it saves.
MIN_STATES_PER_THREAD = 1000


def run_recurrence(
    input_weight: Tensor,
    bias: Tensor,
    weight: Tensor,
    polynomials: Tensor,
    columns: Tensor,
    snapshots: Snapshots,
    is_lstm: bool,
) -> Tensor:
    """Run the loops, with the arguments and the result of `chebyshev.run_recurrence`."""
    return _CompiledGraphRecurrence.apply(
        input_weight,
        bias,
        weight,
        polynomials,
        columns,
        snapshots,
        is_lstm,
        torch.is_grad_enabled(),
    )


class _CascadeGraph(NamedTuple):
    """One cascade's inputs to the recurrence, without padding."""

    polynomials: Array
    columns: Array
    multiplicity: Array


def _unpad_graphs(polynomials: Array, columns: Array, snapshots: Snapshots) -> list[_CascadeGraph]:
    """Split a padded batch into contiguous arrays per cascade."""
    multiplicity = snapshots.multiplicity.numpy()
    sizes = zip(snapshots.node_counts.tolist(), snapshots.step_counts.tolist(), strict=True)
    return [
        _CascadeGraph(
            polynomials[index, :node_count, :, :node_count].copy(),
            columns[index, :step_count, :node_count].copy(),
            multiplicity[index, :node_count],
        )
        for index, (node_count, step_count) in enumerate(sizes)
    ]


class _CompiledGraphRecurrence(torch.autograd.Function):
    """Gradients are summed in order of cascade, so they do not depend on the thread count."""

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
        needs_gradients: bool,
    ) -> Tensor:
        parameters = (to_array(input_weight), to_array(bias), to_array(weight))
        graphs = _unpad_graphs(polynomials.numpy(), columns.numpy(), snapshots)
        sums = np.zeros((*columns.shape[:2], len(bias) // 4), np.float32)
        activations: list[Any] = [None] * len(graphs)

        def run_cascade(index: int) -> None:
            cascade_activations = _run_forward(*parameters, *graphs[index], is_lstm, sums[index])
            if needs_gradients:
                activations[index] = cascade_activations

        state_counts = (snapshots.node_counts * snapshots.step_counts).numpy()
        _run_in_threads(run_cascade, state_counts)
        ctx.save_for_backward(input_weight, weight)
        ctx.graphs = graphs
        ctx.activations = activations
        ctx.state_counts = state_counts
        ctx.is_lstm = is_lstm
        return torch.from_numpy(sums)

    @staticmethod
    def backward(ctx: Any, grad_sums: Tensor) -> tuple[Tensor | None, ...]:
        input_weight, weight = ctx.saved_tensors
        transposed_weight = to_array(weight.T)
        grad_sums_array = to_array(grad_sums)
        batch_size = len(grad_sums)
        grad_input_weight = np.zeros((batch_size, *input_weight.shape), np.float32)
        grad_bias = np.zeros((batch_size, weight.shape[1]), np.float32)
        grad_weight = np.zeros((batch_size, *weight.shape), np.float32)

        def run_cascade(index: int) -> None:
            graph: _CascadeGraph = ctx.graphs[index]
            terms, gates, memories = ctx.activations[index]
            _run_backward(
                transposed_weight,
                *graph,
                ctx.is_lstm,
                terms,
                gates,
                memories,
                grad_sums_array[index],
                grad_input_weight[index],
                grad_bias[index],
                grad_weight[index],
            )

        _run_in_threads(run_cascade, ctx.state_counts)
        gradients = (grad_input_weight, grad_bias, grad_weight)
        summed_gradients = [torch.from_numpy(gradient.sum(0)) for gradient in gradients]
        return *summed_gradients, None, None, None, None, None


def _run_in_threads(run_cascade: Callable[[int], None], state_counts: Array) -> None:
    """Call `run_cascade` for each cascade that has states, the largest first."""
    cascade_indices = np.argsort(-state_counts)[: np.count_nonzero(state_counts)].tolist()
    thread_count = min(torch.get_num_threads(), state_counts.sum() // MIN_STATES_PER_THREAD)
    with limit_blas_threads():
        if thread_count < 2:
            for index in cascade_indices:
                run_cascade(index)
        else:
            with ThreadPoolExecutor(thread_count) as pool:
                list(pool.map(run_cascade, cascade_indices))


@compile_inline
def _apply_cell(
    gates: Array, previous_memory: Array, memory: Array, state: Array, is_lstm: bool
) -> None:
    """Fill one node's `memory` and `state`, and overwrite its `gates` with their activations.

    See `GraphRecurrence` for the order of the gates.
    """
    hidden_size = len(state)
    sigmoid_gate_count = 3 if is_lstm else 2
    for column in range(sigmoid_gate_count * hidden_size):
        gates[column] = compute_sigmoid(gates[column])
    first = gates[:hidden_size]
    second = gates[hidden_size:]
    third = gates[2 * hidden_size :]
    fourth = gates[3 * hidden_size :]
    if is_lstm:
        for unit in range(hidden_size):
            fourth[unit] = compute_tanh(fourth[unit])
        for unit in range(hidden_size):
            memory[unit] = second[unit] * previous_memory[unit] + first[unit] * fourth[unit]
        for unit in range(hidden_size):
            state[unit] = third[unit] * compute_tanh(memory[unit])
    else:
        for unit in range(hidden_size):
            third[unit] = compute_tanh(third[unit] + first[unit] * fourth[unit])
        for unit in range(hidden_size):
            memory[unit] = third[unit] + second[unit] * (previous_memory[unit] - third[unit])
            state[unit] = memory[unit]


@compile_inline
def _compute_cell_gradients(
    gates: Array,
    previous_memory: Array,
    memory: Array,
    grad_state: Array,
    grad_memory: Array,
    grad_gates: Array,
    is_lstm: bool,
) -> None:
    """Fill one node's `grad_gates`, and backpropagate `grad_memory` in place."""
    hidden_size = len(memory)
    first = gates[:hidden_size]
    second = gates[hidden_size:]
    third = gates[2 * hidden_size :]
    fourth = gates[3 * hidden_size :]
    grad_first = grad_gates[:hidden_size]
    grad_second = grad_gates[hidden_size:]
    grad_third = grad_gates[2 * hidden_size :]
    grad_fourth = grad_gates[3 * hidden_size :]
    if is_lstm:
        for unit in range(hidden_size):
            memory_tanh = compute_tanh(memory[unit])
            grad_third[unit] = grad_state[unit] * memory_tanh
            grad_memory[unit] += grad_state[unit] * third[unit] * (ONE - memory_tanh * memory_tanh)
        for unit in range(hidden_size):
            grad_first[unit] = grad_memory[unit] * fourth[unit]
            grad_second[unit] = grad_memory[unit] * previous_memory[unit]
        for unit in range(hidden_size):
            tanh_derivative = ONE - fourth[unit] * fourth[unit]
            grad_fourth[unit] = grad_memory[unit] * first[unit] * tanh_derivative
    else:
        for unit in range(hidden_size):
            grad_memory[unit] += grad_state[unit]
            tanh_derivative = ONE - third[unit] * third[unit]
            grad_third[unit] = grad_memory[unit] * (ONE - second[unit]) * tanh_derivative
        for unit in range(hidden_size):
            grad_first[unit] = grad_third[unit] * fourth[unit]
            grad_fourth[unit] = grad_third[unit] * first[unit]
        for unit in range(hidden_size):
            grad_second[unit] = grad_memory[unit] * (previous_memory[unit] - third[unit])
    sigmoid_gate_count = 3 if is_lstm else 2
    for column in range(sigmoid_gate_count * hidden_size):
        grad_gates[column] *= gates[column] * (ONE - gates[column])
    for unit in range(hidden_size):
        grad_memory[unit] *= second[unit]


@compile_jit
def _run_forward(
    input_weight: Array,
    bias: Array,
    weight: Array,
    polynomials: Array,
    columns: Array,
    multiplicity: Array,
    is_lstm: bool,
    sums: Array,
) -> tuple[Array, Array, Array]:
    """Fill one cascade's `sums`, and return its Chebyshev terms, gates and memories."""
    step_count, node_count, order = columns.shape
    hidden_size = sums.shape[1]
    stacked_polynomials = polynomials.reshape(node_count * order, node_count)
    terms = np.empty((step_count, node_count, order * hidden_size), np.float32)
    gates = np.empty((step_count, node_count, 4 * hidden_size), np.float32)
    memories = np.zeros((step_count + 1, node_count, hidden_size), np.float32)
    states = np.zeros((node_count, hidden_size), np.float32)
    input_gates = np.zeros((node_count, 4 * hidden_size), np.float32)
    for node in range(node_count):
        add_scaled(input_gates[node], bias, ONE)
    for step in range(step_count):
        np.dot(stacked_polynomials, states, terms[step].reshape(node_count * order, hidden_size))
        np.dot(terms[step], weight, gates[step])
        for node in range(node_count):
            for degree in range(order):
                if columns[step, node, degree]:
                    add_scaled(
                        input_gates[node], input_weight[step, degree], columns[step, node, degree]
                    )
            node_gates = gates[step, node]
            add_scaled(node_gates, input_gates[node], ONE)
            _apply_cell(
                node_gates, memories[step, node], memories[step + 1, node], states[node], is_lstm
            )
            add_scaled(sums[step], states[node], multiplicity[node])
    return terms, gates, memories


@compile_jit
def _run_backward(
    transposed_weight: Array,
    polynomials: Array,
    columns: Array,
    multiplicity: Array,
    is_lstm: bool,
    terms: Array,
    gates: Array,
    memories: Array,
    grad_sums: Array,
    grad_input_weight: Array,
    grad_bias: Array,
    grad_weight: Array,
) -> None:
    """Fill one cascade's gradients of the three parameters."""
    step_count, node_count, order = columns.shape
    hidden_size = grad_sums.shape[1]
    transposed_polynomials = polynomials.reshape(node_count * order, node_count).T.copy()
    grad_gates = np.empty_like(gates)
    grad_terms = np.empty_like(terms[0])
    grad_states = np.zeros_like(memories[0])
    grad_memories = np.zeros_like(memories[0])
    grad_input_gates = np.zeros_like(gates[0])
    for step in range(step_count - 1, -1, -1):
        for node in range(node_count):
            add_scaled(grad_states[node], grad_sums[step], multiplicity[node])
            _compute_cell_gradients(
                gates[step, node],
                memories[step, node],
                memories[step + 1, node],
                grad_states[node],
                grad_memories[node],
                grad_gates[step, node],
                is_lstm,
            )
            add_scaled(grad_input_gates[node], grad_gates[step, node], ONE)
            for degree in range(order):
                if columns[step, node, degree]:
                    scale = columns[step, node, degree]
                    add_scaled(grad_input_weight[step, degree], grad_input_gates[node], scale)
        np.dot(grad_gates[step], transposed_weight, grad_terms)
        np.dot(transposed_polynomials, grad_terms.reshape(-1, hidden_size), grad_states)
    for node in range(node_count):
        add_scaled(grad_bias, grad_input_gates[node], ONE)
    row_count = step_count * node_count
    np.dot(terms.reshape(row_count, -1).T, grad_gates.reshape(row_count, -1), grad_weight)
