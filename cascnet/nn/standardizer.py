"""Standardization of input features with statistics of the training set."""

import torch
from torch import Tensor, nn

from cascnet.batching.batch import Batch
from cascnet.data.arrays import Array

MAX_SAMPLE_SIZE = 200_000
MIN_STD = 0.03


class FeatureStandardizer(nn.Module):
    """Reads one feature of a batch, and standardizes each of its columns.

    Unlike batch normalization, the output for a cascade never depends on the rest of its batch.

    Args:
        feature_name: The attribute of the batch to read.
        feature_size: The number of columns of that feature.

    Attributes:
        mean: The training mean, `[feature_size]`.
        deviation: The training standard deviation, at least `MIN_STD`, `[feature_size]`.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, feature_name: str, feature_size: int) -> None:
        super().__init__()
        self.feature_name = feature_name
        self.register_buffer("mean", torch.zeros(feature_size))
        self.register_buffer("deviation", torch.ones(feature_size))

    def fit_statistics(self, values: Array) -> None:
        """Set `mean` and `deviation` from the training `values`, `[row_count, feature_size]`.

        At most `MAX_SAMPLE_SIZE` evenly spaced rows are used.
        """
        stride = 1 + len(values) // MAX_SAMPLE_SIZE
        sample = values[::stride].astype(float)
        self.mean.copy_(torch.from_numpy(sample.mean(0)))
        self.deviation.copy_(torch.from_numpy(sample.std(0).clip(min=MIN_STD)))

    def forward(self, batch: Batch) -> Tensor:
        """Return the standardized feature, `[row_count, feature_size]`."""
        return (getattr(batch, self.feature_name) - self.mean) / self.deviation
