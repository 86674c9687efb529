"""Conversion between cascnet's features and PyG's `Data` and `Batch`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from cascnet.batching.batch import Batch
from cascnet.batching.collator import BatchLoader, Collator
from cascnet.batching.host import Fields, build_graph_fields
from cascnet.batching.store import TensorStore
from cascnet.data.arrays import Array, Ragged, compute_offsets
from cascnet.utils.errors import CascnetError


@dataclass(frozen=True)
class FeatureLayout:
    """How the features of one cascade are stored in a PyG `Data`.

    Attributes:
        dense_names: The features that have one row per cascade.
        row_counts: The cascade's number of rows in each ragged feature.
    """

    dense_names: tuple[str, ...]
    row_counts: dict[str, int]


def get_attribute_name(feature_name: str) -> str:
    """Return the attribute of a `Data` that holds a feature. `size` is a method of `Data`."""
    return "observed" if feature_name == "size" else feature_name


def is_pyg_batch(value: Any) -> bool:
    """Return whether `value` is a PyG `Batch`, without importing PyG."""
    module = sys.modules.get("torch_geometric.data")
    return module is not None and isinstance(value, module.Batch)


def convert_pyg_batch(
    pyg_batch: Any, arrange: Callable[[Fields], Fields], collator: Collator | None
) -> Any:
    """Collate a PyG batch of items of a `CascadeDataset` as a `Batch`, on the same device.

    A batch of other graphs is returned unchanged, unless `collator` needs their features.
    """
    if "feature_layout" not in pyg_batch:
        if collator is not None:
            raise CascnetError(
                "The graphs of this PyG batch lack the model's features. Give the DataLoader a "
                "dataset from datamodule.get_datasets(model) or model.build_dataset(observed)."
            )
        return pyg_batch
    device = pyg_batch.edge_index.device
    features = _extract_features(pyg_batch)
    cascade_indices = np.arange(pyg_batch.num_graphs)
    if collator is not None:
        store = TensorStore(features, pyg_batch.num_graphs, device)
        return next(iter(BatchLoader(collator, store, [cascade_indices], False)))
    lengths = _to_numpy(pyg_batch.ptr.diff())
    fields = {
        name: _to_numpy(pyg_batch[name]) for name in ("delay", "user", "followers", "elapsed")
    }
    fields |= {name: feature[cascade_indices] for name, feature in features.items()}
    fields |= build_graph_fields(lengths, _to_numpy(pyg_batch.local_parent))
    return Batch(**fields | arrange(fields)).to(device)


def _extract_features(pyg_batch: Any) -> dict[str, Array | Ragged]:
    layouts: list[FeatureLayout] = pyg_batch.feature_layout
    features: dict[str, Array | Ragged] = {
        name: _to_numpy(pyg_batch[get_attribute_name(name)]) for name in layouts[0].dense_names
    }
    for name in layouts[0].row_counts:
        row_counts = np.array([layout.row_counts[name] for layout in layouts])
        features[name] = Ragged(_to_numpy(pyg_batch[name]), compute_offsets(row_counts))
    return features


def _to_numpy(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().numpy()
