"""A batch of cascades as flat tensors."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cascnet.utils.errors import CascnetError

_SIDE_INPUT_FIELDS = ("item_attributes", "item_vectors", "event_attributes", "side_features")


class MissingSideInputError(CascnetError, AttributeError):
    """A model has read a batch field whose side input the data lacks."""


class Batch:
    """Tensors over the cascades and events of a batch, with PyG's `edge_index`, `batch` and `ptr`.

    A model's features are further attributes, under the names that `prepare` gave them. If the
    model declares a collator, that collator's fields replace the per-event fields.

    Attributes:
        size: Observed size, `[batch_size]`.
        log_growth: The target log2(1 + growth), `[batch_size]`. It is absent in prediction.
        ptr: Offsets of the cascades' events, `[batch_size + 1]`.
        batch: Index of each event's cascade, `[event_count]`.
        parent: Index of each event's parent in the batch, or -1 for a root, `[event_count]`.
        elapsed: Delay of each event as a fraction of the window, `[event_count]`.
        edge_index: Edges from parent to child, `[2, edge_count]`.
        cascade_mask: False for padding cascades, `[batch_size]`, or None without padding.
        item_attributes: The standardized item columns, `[batch_size, column_count]`.
        item_vectors: The standardized vectors, `[batch_size, vector_size]`.
        event_attributes: The standardized event columns, `[event_count, column_count]`.
        side_features: A summary of those three and, under `task.observe_events`, of the window's
            length, `[batch_size, feature_count]`. These four fields exist only if the training
            data had their inputs.
    """

    size: Tensor
    log_growth: Tensor
    ptr: Tensor
    batch: Tensor
    parent: Tensor
    elapsed: Tensor
    edge_index: Tensor
    cascade_mask: Tensor | None = None

    def __init__(self, **values: Any) -> None:
        vars(self).update(_map_leaves(torch.from_numpy, np.ndarray, values))

    def __getattr__(self, name: str) -> Any:
        if name in _SIDE_INPUT_FIELDS:
            raise MissingSideInputError(
                f"The model reads batch.{name}, which the data lacks. Pass the same `items`, "
                "`vectors` and `event_columns` in training and in prediction."
            )
        raise AttributeError(f"The batch has no {name!r}, only: {', '.join(vars(self))}.")

    @property
    def num_graphs(self) -> int:
        """The number of cascades, including padding."""
        return len(self.size)

    def to(self, device: torch.device | str, non_blocking: bool = True) -> Self:
        """Return the batch on `device`, which is a copy unless it is there already."""
        if "size" in vars(self) and self.size.device == device:
            return self
        return self._map_tensors(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> Self:
        """Return a copy in pinned host memory."""
        return self._map_tensors(Tensor.pin_memory)

    def _map_tensors(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(**_map_leaves(function, Tensor, vars(self)))


def compute_masked_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    """Average `values`, `[row_count]`, over the rows where `mask` is true, or over all rows."""
    return values.mean() if mask is None else (values * mask).sum() / mask.sum()


# Lightning's `apply_to_collection` would also enter lists, whose contents must stay on the host,
# and would deep-copy each dataclass.
def _map_leaves(function: Callable[[Any], Any], leaf_type: type, value: Any) -> Any:
    """Apply `function` to each `leaf_type` in nested dicts, named tuples and dataclasses."""
    if isinstance(value, leaf_type):
        return function(value)
    if isinstance(value, dict):
        return {name: _map_leaves(function, leaf_type, item) for name, item in value.items()}
    if hasattr(value, "_fields"):
        return type(value)(*(_map_leaves(function, leaf_type, item) for item in value))
    if is_dataclass(value) and not isinstance(value, type):
        members = {field.name: getattr(value, field.name) for field in fields(value)}
        return replace(value, **_map_leaves(function, leaf_type, members))
    return value
