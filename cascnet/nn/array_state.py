"""Fitted state that stays in host memory and is saved in the `state_dict`."""

import json
from typing import Any, override

import numpy as np
import torch
from torch import nn

# Marks the `state_dict` keys whose tensors hold the bytes of a JSON document.
_JSON_SUFFIX = ".json"


class ArrayState(nn.Module):
    """A dictionary of NumPy arrays and JSON-serializable values, as a module.

    Unlike buffers, the entries never move to another device, and need not be declared: loading a
    `state_dict` replaces them all, with whatever names and shapes it has.

    Attributes:
        values: The entries, by name.
    """

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    @override
    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for name, value in self.values.items():
            if isinstance(value, np.ndarray):
                key = prefix + name
                array = value
            else:
                key = prefix + name + _JSON_SUFFIX
                array = np.frombuffer(json.dumps(value).encode(), np.uint8)
            # torch needs writable memory, and safetensors needs it to be contiguous.
            array = np.require(array, requirements=["C_CONTIGUOUS", "WRITEABLE"])
            destination[key] = torch.from_numpy(array)

    @override
    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        values = {}
        for key, tensor in state_dict.items():
            if not key.startswith(prefix):
                continue
            name = key.removeprefix(prefix)
            array = tensor.cpu().numpy()
            if name.endswith(_JSON_SUFFIX):
                values[name.removesuffix(_JSON_SUFFIX)] = json.loads(array.tobytes())
            else:
                values[name] = array
        self.values = values
