"""The features of a data set as tensors, from which batches are gathered on the device."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cascnet.data.arrays import Array, Ragged

# An array has one row per cascade. A `Ragged` has a variable number, such as one per event.
Features = Mapping[str, Array | Ragged]

# Features that need more than this fraction of the free GPU memory stay in pinned host memory.
MAX_FREE_MEMORY_FRACTION = 0.5


class Segments(NamedTuple):
    """The rows of a ragged feature that belong to one batch, in order of cascade.

    Padding rows repeat the last real row, so they refer to no user outside the batch.

    Attributes:
        source: Index into the stored feature, `[row_count]`.
        cascade: Index of the cascade within the batch, `[row_count]`.
        mask: False for padding rows, `[row_count]`.
        ptr: Offsets of the cascades' rows, `[batch_size + 1]`.
    """

    source: Tensor
    cascade: Tensor
    mask: Tensor
    ptr: Tensor


class Grid(NamedTuple):
    """The rows of a ragged feature that belong to one batch, padded to a common length.

    Attributes:
        source: Index into the stored feature, `[batch_size, max_length]`.
        mask: False for padding, `[batch_size, max_length]`.
        lengths: Number of rows per cascade, `[batch_size]`.
    """

    source: Tensor
    mask: Tensor
    lengths: Tensor


class TensorStore:
    """Features that are uploaded once. No method copies from the host or synchronizes the device.

    The index `cascade_count` denotes a padding cascade. It has no rows in any ragged feature, and
    the dense features of the last cascade.

    Attributes:
        dense: The features with one row per cascade, `[cascade_count, ...]`.
        ragged: The concatenated rows of each other feature, `[row_count, ...]`.
        lengths: On the host, the row count of each cascade in each ragged feature.
        is_resident: False if the device reads the features from pinned host memory.
    """

    def __init__(self, features: Features, cascade_count: int, device: torch.device) -> None:
        self.cascade_count = cascade_count
        self.device = device
        arrays = {
            name: feature.values if isinstance(feature, Ragged) else feature
            for name, feature in features.items()
        }
        byte_count = sum(array.nbytes for array in arrays.values())
        self.is_resident = can_fit_on_device(byte_count, device)
        self.dense: dict[str, Tensor] = {}
        self.ragged: dict[str, Tensor] = {}
        self.lengths: dict[str, Array] = {}
        # Per ragged feature, the start and length of each cascade, `[2, cascade_count + 1]`.
        self._extents: dict[str, Tensor] = {}
        for name, feature in features.items():
            tensor = torch.from_numpy(np.require(arrays[name], requirements=["C", "W"]))
            tensor = tensor.to(device) if self.is_resident else map_pinned_memory(tensor, device)
            if isinstance(feature, Ragged):
                self.ragged[name] = tensor
                self.lengths[name] = np.diff(feature.ptr)
                extents = np.stack([feature.ptr, np.append(self.lengths[name], 0)])
                self._extents[name] = torch.from_numpy(extents).to(device)
            else:
                self.dense[name] = tensor

    def gather_dense(self, cascade_indices: Tensor) -> dict[str, Tensor]:
        """Return the rows of every dense feature at `cascade_indices`."""
        indices = cascade_indices.clamp(max=self.cascade_count - 1)
        return {name: tensor.index_select(0, indices) for name, tensor in self.dense.items()}

    def gather_rows(self, name: str, selection: Segments | Grid) -> Tensor:
        """Return the rows of the ragged feature `name`, in the shape of `selection.source`."""
        rows = self.ragged[name].index_select(0, selection.source.flatten())
        return rows.unflatten(0, selection.source.shape)

    def select_segments(self, name: str, cascade_indices: Tensor, row_count: int) -> Segments:
        """Locate the batch's rows of the ragged feature `name`, padded to `row_count` in total."""
        starts, lengths = self._extents[name].index_select(1, cascade_indices)
        ptr = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        positions = torch.arange(row_count, device=self.device)
        mask = positions < ptr[-1]
        positions = positions.clamp(max=ptr[-1] - 1)
        cascade = torch.searchsorted(ptr[1:], positions, right=True)
        source = positions + (starts - ptr[:-1]).index_select(0, cascade)
        return Segments(source, cascade, mask, ptr)

    def select_grid(self, name: str, cascade_indices: Tensor, max_length: int) -> Grid:
        """Locate the batch's rows of the ragged feature `name`, padded to `max_length` each."""
        starts, lengths = self._extents[name].index_select(1, cascade_indices)
        positions = torch.arange(max_length, device=self.device)
        mask = positions < lengths[:, None]
        source = torch.where(mask, starts[:, None] + positions, 0)
        return Grid(source, mask, lengths)


def can_fit_on_device(byte_count: int, device: torch.device) -> bool:
    """Return whether `byte_count` bytes fit in the allowed fraction of free device memory."""
    if device.type != "cuda":
        return True
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return byte_count <= MAX_FREE_MEMORY_FRACTION * free_bytes


def map_pinned_memory(tensor: Tensor, device: torch.device) -> Tensor:
    """Return a CUDA tensor whose storage is a pinned host copy of `tensor`.

    CUDA's unified addressing lets a kernel read pinned memory over the bus. A gather therefore
    transfers only the rows of its batch, and can be captured like any other kernel.
    """
    if not tensor.numel():
        return tensor.to(device)
    with torch.cuda.device(device):
        pinned = tensor.pin_memory()
        interface = {
            "shape": (pinned.nbytes,),
            "typestr": "|u1",
            "data": (pinned.data_ptr(), False),
            "version": 2,
        }
        # The CUDA tensor holds a reference to `owner`, which keeps the pinned memory allocated.
        owner = SimpleNamespace(pinned=pinned, __cuda_array_interface__=interface)
        return torch.as_tensor(owner, device=device).view(tensor.dtype).view(tensor.shape)
