"""The elementwise part of a step of CasCN's graph LSTM or GRU, in Triton.

Both cells have four gates, which are named by position because their roles differ:

- LSTM: input, forget, output, candidate.
- GRU: reset, update, the candidate's input term, the candidate's recurrent term.
"""

import triton
import triton.language as tl

from cascnet.nn.fused.gru_cell import compute_tanh


@triton.jit
def split_gates(gates: tl.tensor) -> tuple[tl.tensor, ...]:
    """Split interleaved gates, `[node_count, 4 * HIDDEN]`, into four of `[node_count, HIDDEN]`."""
    even, odd = tl.split(tl.reshape(gates, [gates.shape[0], gates.shape[1] // 4, 2, 2]))
    first, third = tl.split(even)
    second, fourth = tl.split(odd)
    return first, second, third, fourth


@triton.jit
def join_gates(
    first: tl.tensor, second: tl.tensor, third: tl.tensor, fourth: tl.tensor
) -> tl.tensor:
    """Interleave four gates. This is the inverse of `split_gates`."""
    gates = tl.join(tl.join(first, third), tl.join(second, fourth))
    return tl.reshape(gates, [first.shape[0], 4 * first.shape[1]])


@triton.jit
def apply_cell(gates: tl.tensor, memory: tl.tensor, IS_LSTM: tl.constexpr) -> tuple[tl.tensor, ...]:
    """Return the next state and the next memory, from the pre-activation `gates`."""
    first, second, third, fourth = split_gates(gates)
    if IS_LSTM:
        memory = tl.sigmoid(second) * memory + tl.sigmoid(first) * compute_tanh(fourth)
        state = tl.sigmoid(third) * compute_tanh(memory)
    else:
        candidate = compute_tanh(third + tl.sigmoid(first) * fourth)
        memory = candidate + tl.sigmoid(second) * (memory - candidate)
        state = memory
    return state, memory


@triton.jit
def compute_cell_gradients(
    gates: tl.tensor,
    previous_memory: tl.tensor,
    grad_state: tl.tensor,
    grad_memory: tl.tensor,
    IS_LSTM: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Return the gradients of `gates` and of `previous_memory`."""
    first, second, third, fourth = split_gates(gates)
    first = tl.sigmoid(first)
    second = tl.sigmoid(second)
    if IS_LSTM:
        output_gate = tl.sigmoid(third)
        candidate = compute_tanh(fourth)
        memory_tanh = compute_tanh(second * previous_memory + first * candidate)
        grad_memory += grad_state * output_gate * (1 - memory_tanh * memory_tanh)
        grad_first = grad_memory * candidate
        grad_second = grad_memory * previous_memory
        grad_third = grad_state * memory_tanh * output_gate * (1 - output_gate)
        grad_fourth = grad_memory * first * (1 - candidate * candidate)
    else:
        candidate = compute_tanh(third + first * fourth)
        grad_memory += grad_state
        grad_third = grad_memory * (1 - second) * (1 - candidate * candidate)
        grad_first = grad_third * fourth
        grad_second = grad_memory * (previous_memory - candidate)
        grad_fourth = grad_third * first
    grad_first *= first * (1 - first)
    grad_second *= second * (1 - second)
    return join_gates(grad_first, grad_second, grad_third, grad_fourth), grad_memory * second
