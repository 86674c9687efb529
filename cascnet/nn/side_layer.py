"""The layer through which a network reads item attributes, vectors and event columns."""

from typing import Any, override

import torch
from torch import Tensor, nn

from cascnet.batching.batch import Batch
from cascnet.nn.dropout import Dropout

SIDE_FEATURE_DROPOUT = 0.1


class SideInputLayer(nn.Module):
    """Adds a linear function of `batch.side_features` to a hidden layer.

    The model sizes the weight when it is initialized or loaded. The weight starts at zero, so
    fine-tuning with new inputs starts from the earlier forecasts. If the training data has no side
    inputs, the layer has no parameter and is the identity.

    Args:
        output_size: The size of the hidden layer.
        member_count: If it is given, each member of an ensemble has its own weight.

    Attributes:
        weight: `[feature_count, output_size]`, after a dimension for the members, or None.
        is_trainable: Whether a weight that is created requires gradients.
    """

    weight: nn.Parameter | None
    empty_weight: Tensor

    def __init__(self, output_size: int, member_count: int | None = None) -> None:
        super().__init__()
        self.is_trainable = True
        self.dropout = Dropout(SIDE_FEATURE_DROPOUT)
        self.register_parameter("weight", None)
        member_shape = () if member_count is None else (member_count,)
        # A weight without features, which follows the module's device and type.
        self.register_buffer(
            "empty_weight", torch.empty(*member_shape, 0, output_size), persistent=False
        )

    def resize_weight(self, feature_count: int) -> None:
        """Pad the weight with zeros, or truncate it, to `feature_count` features."""
        weight = self.empty_weight if self.weight is None else self.weight.detach()
        if feature_count == weight.shape[-2]:
            return
        resized_weight = nn.functional.pad(weight, (0, 0, 0, feature_count - weight.shape[-2]))
        self.weight = nn.Parameter(resized_weight, self.is_trainable) if feature_count else None

    def forward(self, hidden: Tensor, batch: Batch) -> Tensor:
        """Return `hidden`, `[batch_size, output_size]`, plus the effect of the side inputs."""
        return hidden if self.weight is None else self.add_features(hidden, batch.side_features)

    def add_features(self, hidden: Tensor, features: Tensor | None) -> Tensor:
        """Like `forward`, for `features` of shape `[row_count, feature_count]`."""
        if self.weight is None:
            return hidden
        return hidden + self.dropout(features).to(self.weight.dtype) @ self.weight

    @override
    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        weight = state_dict.get(prefix + "weight")
        self.resize_weight(0 if weight is None else weight.shape[-2])
        super()._load_from_state_dict(state_dict, prefix, *args)
