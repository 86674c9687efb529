"""A reference implementation of CasCN's Laplacian and recurrence, with dense matrices."""

import numpy as np
import torch


def build_adjacency_matrix(parents):
    """Return the matrix of the edges from parent to child, with a self-loop at the root."""
    adjacency = np.zeros((len(parents), len(parents)))
    adjacency[parents.clip(min=0), np.arange(len(parents))] = 1
    return adjacency


def compute_dense_laplacian(parents, exact_scale=True):
    """Return the scaled directed Laplacian of a tree, `[node_count, node_count]`."""
    node_count = len(parents)
    identity = np.eye(node_count)
    adjacency = build_adjacency_matrix(parents)
    adjacency[adjacency.sum(axis=1) == 0] = 1
    transitions = 0.95 * adjacency / adjacency.sum(axis=1, keepdims=True) + 0.05 / node_count
    sqrt_phi = np.sqrt(np.linalg.matrix_power(transitions, 5000)[0])
    laplacian = sqrt_phi[:, None] * (identity - transitions) / sqrt_phi
    lambda_max = max(np.abs(np.linalg.eigvals(laplacian)).max(), 1) if exact_scale else 2
    return torch.tensor(2 * laplacian / lambda_max - identity, dtype=torch.float32)


def run_dense_recurrence(layer, parents):
    """Run a `GraphRecurrence` of order 3 on one tree.

    Returns:
        The node states after each snapshot, `[step_count, node_count, hidden_size]`.
    """
    node_count = len(parents)
    identity = torch.eye(node_count)
    laplacian = compute_dense_laplacian(parents)
    polynomials = [identity, laplacian, 2 * laplacian @ laplacian - identity]
    adjacency = torch.tensor(build_adjacency_matrix(parents), dtype=torch.float32)
    input_weights = layer.inputs.weight[:node_count].unbind(1)
    recurrent_weights = layer.weight.chunk(3)

    state = torch.zeros(node_count, layer.hidden_size)
    memory = torch.zeros_like(state)
    states = []
    for step in range(node_count):
        snapshot = torch.where(torch.arange(node_count) <= step, adjacency, 0)
        input_terms = layer.inputs.bias
        recurrent_terms = 0
        for degree, polynomial in enumerate(polynomials):
            input_terms = input_terms + polynomial @ snapshot @ input_weights[degree]
            recurrent_terms = recurrent_terms + polynomial @ state @ recurrent_weights[degree]

        gates = input_terms + recurrent_terms
        if layer.is_lstm:
            input_gate, forget_gate, output_gate, candidate = gates.chunk(4, dim=1)
            memory = forget_gate.sigmoid() * memory + input_gate.sigmoid() * candidate.tanh()
            state = output_gate.sigmoid() * memory.tanh()
        else:
            reset_gate, update_gate, _ = gates.sigmoid().chunk(3, dim=1)
            _, _, candidate_input = input_terms.chunk(3, dim=1)
            _, _, candidate_recurrent = recurrent_terms.chunk(3, dim=1)
            candidate = (candidate_input + reset_gate * candidate_recurrent).tanh()
            state = (1 - update_gate) * candidate + update_gate * state
        states.append(state)
    return torch.stack(states)
