"""Pooling of event states into one vector per cascade."""

from typing import Any, Literal, Protocol

import torch
from torch import Tensor, nn

Pooling = Literal["log", "sum"]


class StateLayout(Protocol):
    """A batch field, such as `Trees`, that maps hidden states to events and cascades."""

    def sum_states(self, states: Tensor, event_weights: Tensor, /) -> Tensor:
        """Return the weighted sum of each cascade's event states, `[batch_size, hidden_size]`."""


class TimeDecayPooling(nn.Module):
    """The pooling of DeepHawkes and CasCN: a sum with a learned weight for each time bin.

    Args:
        bin_count: The number of equal time bins in the observation window.
        learn_decay: Whether to learn the weights. If false, all events have weight 1.
        pooling: `log` applies asinh to the sum, which grows logarithmically and keeps the sign.
    """

    def __init__(self, bin_count: int, learn_decay: bool, pooling: Pooling) -> None:
        super().__init__()
        self.bin_count = bin_count
        self.pooling = pooling
        self.decay = nn.Parameter(0.01 * torch.randn(bin_count)) if learn_decay else None

    def forward(self, states: Tensor, layout: StateLayout, time_bin: Tensor) -> Tensor:
        """Sum the states of each cascade's events, weighted by time bin.

        Args:
            states: The hidden states, in the shape that `layout.sum_states` expects.
            layout: Maps the states to events and cascades.
            time_bin: The bin index of each event, in the shape of the layout's event weights.

        Returns:
            `[batch_size, hidden_size]`, transformed by asinh if `pooling="log"`.
        """
        if self.decay is None:
            weights = torch.ones_like(time_bin, dtype=torch.float32)
        else:
            weights = self.decay.index_select(0, time_bin.flatten()).view_as(time_bin)
        sums = layout.sum_states(states, weights)
        return sums.asinh() if self.pooling == "log" else sums

    def get_profiles(self) -> dict[str, Any]:
        """Return the learned weights as a bar chart for the run report, keyed by its title."""
        if self.decay is None:
            return {}
        # The head can absorb a sign flip, so the sign is normalized to make the sum positive.
        weights = (self.decay * self.decay.sum().sign()).tolist()
        return {"Time decay": {"x": "part of the window", "y": "weight", "values": weights}}
