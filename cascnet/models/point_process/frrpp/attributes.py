"""Standardization of the features that are known at publication."""

import json

import numpy as np
import torch
from torch import Tensor, nn

from cascnet.data.arrays import Array
from cascnet.data.events import Events
from cascnet.features.attributes import compute_publication_features
from cascnet.utils.errors import CascnetError

MAX_Z_SCORE = 5


class AttributeScaler(nn.Module):
    """Selects and standardizes the publication features that vary in the training data.

    Attributes:
        encoded_names: The feature names as UTF-8 JSON, so that the `state_dict` holds them.
        moments: The mean and standard deviation of each feature, `[feature_count, 2]`.
    """

    encoded_names: Tensor
    moments: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("encoded_names", torch.empty(0, dtype=torch.uint8))
        self.register_buffer("moments", torch.empty(0, dtype=torch.float64))

    @property
    def feature_names(self) -> list[str]:
        """The names of the selected features, in column order."""
        return json.loads(bytes(self.encoded_names.tolist()) or b"[]")

    def fit_moments(self, train: Events) -> None:
        """Select the features that vary among the training cascades, and store their moments."""
        moments = {}
        for name, values in compute_publication_features(train).items():
            valid_values = values[~np.isnan(values)]
            if len(valid_values) and np.ptp(valid_values) > 1e-9:
                moments[name] = [valid_values.mean(), valid_values.std()]
        encoded_names = json.dumps(list(moments)).encode()
        self.encoded_names = self.encoded_names.new_tensor(list(encoded_names))
        self.moments = self.moments.new_tensor(list(moments.values()))

    def check_features(self, cascades: Events, model_name: str) -> None:
        """Raise `CascnetError` if `cascades` lacks any of the selected features."""
        missing_names = sorted(
            set(self.feature_names) - set(compute_publication_features(cascades))
        )
        if missing_names:
            raise CascnetError(
                f"This {model_name} model was trained with features that the data lacks: "
                f"{', '.join(missing_names)}. Pass the item table and its columns (--items, "
                "--item-columns), and use the same event columns and type of times as in training."
            )

    def compute_features(self, cascades: Events) -> Array:
        """Return clipped z-scores, `[cascade_count, feature_count]`. Missing values become 0."""
        features = compute_publication_features(cascades)
        columns = [features[name] for name in self.feature_names]
        matrix = np.reshape(columns, (len(columns), len(cascades))).T
        mean, std = self.moments.cpu().numpy().reshape(-1, 2).T
        return np.nan_to_num((matrix - mean) / std).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
