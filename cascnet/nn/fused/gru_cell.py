"""The elementwise part of a GRU step, which the tree kernel and the sequence kernel share.

Gates are in torch's order: reset, update, candidate. Each pointer argument addresses the first
gate's columns of some rows, and the following gates lie `HIDDEN` columns apart.
"""

import triton
import triton.language as tl


@triton.jit
def compute_tanh(x: tl.tensor) -> tl.tensor:
    """Return tanh(x), computed from Triton's sigmoid."""
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def load_gates(pointer: tl.tensor, mask: tl.tensor, STRIDE: tl.constexpr) -> tuple[tl.tensor, ...]:
    """Load three gates that lie `STRIDE` elements apart. Masked elements are zero."""
    reset = tl.load(pointer, mask, 0.0)
    update = tl.load(pointer + STRIDE, mask, 0.0)
    candidate = tl.load(pointer + 2 * STRIDE, mask, 0.0)
    return reset, update, candidate


@triton.jit
def store_gates(
    pointer: tl.tensor,
    reset: tl.tensor,
    update: tl.tensor,
    candidate: tl.tensor,
    mask: tl.tensor,
    HIDDEN: tl.constexpr,
) -> None:
    """Store three gates `HIDDEN` elements apart."""
    tl.store(pointer, reset, mask)
    tl.store(pointer + HIDDEN, update, mask)
    tl.store(pointer + 2 * HIDDEN, candidate, mask)


@triton.jit
def compute_state(
    input_gates: tl.tensor,
    activations: tl.tensor,
    previous_state: tl.tensor,
    hidden_r: tl.tensor,
    hidden_z: tl.tensor,
    hidden_n: tl.tensor,
    mask: tl.tensor,
    HIDDEN: tl.constexpr,
) -> tl.tensor:
    """Return the next state, and store the three gates and `hidden_n` in `activations`."""
    input_r, input_z, input_n = load_gates(input_gates, mask, HIDDEN)
    reset = tl.sigmoid(input_r + hidden_r)
    update = tl.sigmoid(input_z + hidden_z)
    candidate = compute_tanh(input_n + reset * hidden_n)
    store_gates(activations, reset, update, candidate, mask, HIDDEN)
    tl.store(activations + 3 * HIDDEN, hidden_n, mask)
    return candidate + update * (previous_state - candidate)


@triton.jit
def compute_gate_gradients(
    activations: tl.tensor,
    grad_input_gates: tl.tensor,
    grad_hidden_gates: tl.tensor,
    grad_state: tl.tensor,
    previous_state: tl.tensor,
    mask: tl.tensor,
    HIDDEN: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Store the gradients of the input gates and the hidden gates.

    Returns:
        The gradients of the three hidden gates, and the direct gradient of `previous_state`.
    """
    reset, update, candidate = load_gates(activations, mask, HIDDEN)
    hidden_n = tl.load(activations + 3 * HIDDEN, mask, 0.0)
    grad_n = grad_state * (1 - update) * (1 - candidate * candidate)
    grad_z = grad_state * (previous_state - candidate) * update * (1 - update)
    grad_r = grad_n * hidden_n * reset * (1 - reset)
    store_gates(grad_input_gates, grad_r, grad_z, grad_n, mask, HIDDEN)
    store_gates(grad_hidden_gates, grad_r, grad_z, grad_n * reset, mask, HIDDEN)
    return grad_r, grad_z, grad_n * reset, grad_state * update
