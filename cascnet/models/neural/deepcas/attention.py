"""DeepCas' attention over the steps of a cascade's random walks."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cascnet.batching.batch import Batch
from cascnet.data.arrays import Array
from cascnet.tasks.observed import Observed
from cascnet.utils.jit import compile_jit

# Consecutive walks form groups of this size, and the walks of a group have equal weights.
WALKS_PER_GROUP = 20
SIZE_BUCKET_COUNT = 64


class WalkAttention(nn.Module):
    """The product of a geometric distribution over walk groups and a softmax over positions.

    Args:
        walk_count: The number of walks per cascade.
        walk_length: The maximum number of steps per walk.

    Attributes:
        rate: The logit of the geometric distribution's rate, per size bucket.
        position: The logit of each position within a walk.
        largest_bucket: The largest size bucket of the training set. Larger cascades use its rate.
    """

    largest_bucket: Tensor

    def __init__(self, walk_count: int, walk_length: int) -> None:
        super().__init__()
        self.group_count = math.ceil(walk_count / WALKS_PER_GROUP)
        self.rate = nn.Parameter(torch.zeros(SIZE_BUCKET_COUNT))
        self.position = nn.Parameter(torch.zeros(walk_length))
        self.register_buffer("largest_bucket", torch.zeros((), dtype=torch.long))

    def forward(self, batch: Batch) -> Tensor:
        """Return the weight of each step of each walk, `[item_count]`."""
        size_buckets = batch.size_bucket.clamp(max=self.largest_bucket)
        rate_logits = self.rate.index_select(0, size_buckets)[:, None]
        group_indices = torch.arange(self.group_count, device=rate_logits.device)
        # Group g has the weight rate * (1 - rate)^g.
        log_rates = nn.functional.logsigmoid(rate_logits)
        log_group_weights = log_rates + group_indices * nn.functional.logsigmoid(-rate_logits)
        log_weights = log_group_weights[..., None] + self.position.log_softmax(0)
        weights = log_weights.exp().flatten(1)  # [batch_size, group_count * walk_length]
        flat_indices = batch.item_cascade * weights.shape[1] + batch.attention_index
        return weights.flatten().index_select(0, flat_indices)

    def get_profiles(self) -> dict[str, Any]:
        """Return the learned weights as bar charts for the run report, keyed by their titles."""
        position_weights = self.position.softmax(0).tolist()
        rates = self.rate[1 : int(self.largest_bucket) + 1].sigmoid().tolist()
        return {
            "Attention along a walk": {"x": "step", "y": "weight", "values": position_weights},
            "Attention to the first walks": {"x": "log2 of the size", "y": "rate", "values": rates},
        }


def compute_size_buckets(observed: Observed) -> Array:
    """Return floor(log2(1 + observed size)) for each cascade."""
    return np.log2(observed.size + 1).astype(np.int64)


@compile_jit
def compute_attention_indices(positions: Array, ptr: Array, walk_length: int) -> Array:
    """Return each step's index into its cascade's flattened `[group_count, walk_length]` weights.

    Args:
        positions: The position of each step within its walk, `[step_count]`.
        ptr: The offsets of the cascades' steps, `[cascade_count + 1]`.
        walk_length: The maximum number of steps per walk.
    """
    indices = np.empty(len(positions), np.int32)
    for cascade in range(len(ptr) - 1):
        walk_index = -1
        for step in range(ptr[cascade], ptr[cascade + 1]):
            if positions[step] == 0:
                walk_index += 1
            indices[step] = walk_index // WALKS_PER_GROUP * walk_length + positions[step]
    return indices
