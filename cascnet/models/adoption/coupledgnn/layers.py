"""The layers of CoupledGNN's two networks, which propagate activation states and influence."""

import warnings

import torch
from torch import Tensor, nn

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # PyG uses TorchScript.
    from torch_geometric.utils import scatter, softmax

GATE_HIDDEN_SIZE = 20


class StateLayer(nn.Module):
    """Adds the states of a user's followees to the user's state, gated by their influence."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.gate = nn.Linear(hidden_size, 2)
        self.mix = nn.Parameter(torch.ones(2))
        # Gates that start closed would give hubs no gradient, and open ones would give them all.
        nn.init.normal_(self.gate.weight, std=0.01)
        nn.init.constant_(self.gate.bias, 0.1)

    def forward(
        self, states: Tensor, influence: Tensor, self_activation: Tensor, edge_index: Tensor
    ) -> Tensor:
        """Return the updated activation states, `[node_count]`.

        Args:
            states: Activation states, `[node_count]`.
            influence: Influence vectors, `[node_count, hidden_size]`.
            self_activation: Each user's tendency to adopt without exposure, `[node_count]`.
            edge_index: Edges from followee to follower, `[2, edge_count]`.
        """
        sources, targets = edge_index
        source_logits, target_logits = self.gate(influence).float().unbind(1)
        logits = source_logits.index_select(0, sources) + target_logits.index_select(0, targets)
        gates = nn.functional.leaky_relu(logits, 0.02)
        messages = _aggregate_messages(states, gates, edge_index)
        return nn.functional.elu(self.mix[0] * states + self.mix[1] * (self_activation + messages))


class InfluenceLayer(nn.Module):
    """Aggregates the influence of a user's followees by attention, gated by their states."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.attention = nn.Linear(hidden_size, 2)
        self.mix = nn.Parameter(torch.ones(2))
        self.gate = nn.Sequential(
            nn.Linear(1, GATE_HIDDEN_SIZE), nn.ELU(), nn.Linear(GATE_HIDDEN_SIZE, 1), nn.ELU()
        )

    def forward(self, states: Tensor, influence: Tensor, edge_index: Tensor) -> Tensor:
        """Return the updated influence vectors, `[node_count, hidden_size]`.

        Args:
            states: Activation states, `[node_count]`.
            influence: Influence vectors, `[node_count, hidden_size]`.
            edge_index: Edges from followee to follower, `[2, edge_count]`.
        """
        sources, targets = edge_index
        source_logits, target_logits = self.attention(influence).float().unbind(1)
        logits = nn.functional.leaky_relu(source_logits[sources] + target_logits[targets], 0.2)
        attention = softmax(logits, targets, num_nodes=len(states))
        edge_weights = attention[:, None] * self.gate(states[:, None])[sources]
        messages = _aggregate_messages(influence, self.mix[1] * edge_weights, edge_index)
        return nn.functional.elu(torch.addcmul(messages, self.mix[0], influence))


def _aggregate_messages(values: Tensor, edge_weights: Tensor, edge_index: Tensor) -> Tensor:
    """Sum the weighted `values` of the source nodes at each target node."""
    # PyG's MessagePassing is avoided because it cannot be instantiated on Python 3.15.
    sources, targets = edge_index
    return scatter(edge_weights * values.index_select(0, sources), targets, dim_size=len(values))
