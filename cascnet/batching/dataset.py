"""The dataset of every neural model."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self, overload

import numpy as np
import torch
from torch.utils.data import Dataset

from cascnet.batching.batch import Batch
from cascnet.batching.collator import BatchLoader, Collator
from cascnet.batching.host import Fields, HostLoader, build_graph_fields
from cascnet.batching.pyg import FeatureLayout, get_attribute_name
from cascnet.batching.store import Features, TensorStore
from cascnet.data.arrays import Array, Ragged, concatenate_ranges
from cascnet.data.graphs import to_pyg
from cascnet.tasks.observed import Observed

if TYPE_CHECKING:
    from torch_geometric.data import Data


class CascadeDataset(Dataset["Data | Batch"]):
    """Observed cascades and their features.

    An integer index gives a PyG `Data`, so the dataset works with PyG's `DataLoader`. An array of
    indices gives a `Batch`, which is faster.

    Args:
        observed: The cascades.
        features: Arrays with one row per cascade, or `Ragged` arrays.
        growth: The labels, `[cascade_count]`, if there are any.
        arrange: Without a collator, it receives each batch's arrays and returns further fields.
        collator: If it is given, it gathers batches on the device from a `TensorStore`.
    """

    def __init__(
        self,
        observed: Observed,
        features: Features | None = None,
        growth: Array | None = None,
        arrange: Callable[[Fields], Fields] | None = None,
        collator: Collator | None = None,
    ) -> None:
        self.observed = observed
        self.arrange = arrange
        self.collator = collator
        self.lengths = observed.lengths
        self.features: dict[str, Array | Ragged] = {"size": observed.size, **(features or {})}
        if growth is not None:
            self.features["log_growth"] = np.log2(1 + growth).astype(np.float32)
        self._elapsed = observed.elapsed.astype(np.float32)
        self._stores: dict[torch.device, TensorStore] = {}

    @classmethod
    def concatenate_rows(cls, datasets: Sequence["CascadeDataset"]) -> Self:
        """Concatenate datasets whose features are all dense, for a model that reads no events."""
        first = datasets[0]
        features = {
            name: np.concatenate([dataset.features[name] for dataset in datasets])
            for name in first.features
        }
        placeholders = first.observed.take(np.zeros(len(features["size"]), int))
        return cls(placeholders, features, collator=first.collator)

    def __len__(self) -> int:
        return len(self.observed)

    @overload
    def __getitem__(self, index: int) -> "Data": ...
    @overload
    def __getitem__(self, index: Array) -> Batch: ...
    def __getitem__(self, index: int | Array) -> "Data | Batch":
        if not isinstance(index, np.ndarray):
            return self._create_graph(range(len(self))[index])
        return next(iter(self.create_loader([index], torch.device("cpu"))))

    def get_store(self, device: torch.device) -> TensorStore:
        """Return the features on `device`, uploading them on the first call."""
        if device not in self._stores:
            self._stores[device] = TensorStore(self.features, len(self), device)
        return self._stores[device]

    def create_loader(
        self, batches: Sequence[Array], device: torch.device, is_padded: bool = False
    ) -> BatchLoader | HostLoader:
        """Return an iterable over `batches`. `is_padded` applies only with a collator."""
        if self.collator is not None:
            return BatchLoader(self.collator, self.get_store(device), batches, is_padded)
        return HostLoader(self._create_host_batch, batches, pins_memory=device.type == "cuda")

    def _create_graph(self, index: int) -> "Data":
        from cascnet.batching.pyg_data import CascadeData

        events = slice(*self.observed.ptr[index : index + 2])
        graph = CascadeData.from_dict(to_pyg(self.observed, index).to_dict())
        graph.elapsed = torch.tensor(self._elapsed[events])
        graph.local_parent = torch.tensor(self.observed.parent[events])
        dense_names = []
        row_counts = {}
        for name, feature in self.features.items():
            values = feature[np.array([index])]
            graph[get_attribute_name(name)] = torch.from_numpy(values)
            if isinstance(feature, Ragged):
                row_counts[name] = len(values)
            else:
                dense_names.append(name)
        graph.feature_layout = FeatureLayout(tuple(dense_names), row_counts)
        return graph

    def _create_host_batch(self, cascade_indices: Array) -> Batch:
        lengths = self.lengths[cascade_indices]
        event_indices = concatenate_ranges(self.observed.ptr[cascade_indices], lengths)
        fields = {name: feature[cascade_indices] for name, feature in self.features.items()}
        fields |= build_graph_fields(lengths, self.observed.parent[event_indices])
        fields["elapsed"] = self._elapsed[event_indices]
        if self.arrange is not None:
            fields |= self.arrange(fields)
        return Batch(**fields)
