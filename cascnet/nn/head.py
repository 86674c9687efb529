"""The regression head that maps a cascade's embedding to its log growth."""

from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from cascnet.batching.batch import Batch
from cascnet.nn.side_layer import SideInputLayer
from cascnet.nn.standardizer import FeatureStandardizer

HeadTarget = Literal["log", "count"]


class RegressionHead(nn.Module):
    """A multilayer perceptron with ReLU activations and one output.

    Args:
        layer_sizes: The size of the embedding, followed by the size of each hidden layer.
        count_feature_size: The number of columns of `batch.counts`, which are standardized and
            concatenated to the embedding. It may be 0.
        target: Whether the last layer predicts log2(1 + growth), or the growth as a count.

    Attributes:
        side_layer: Adds the effect of the side inputs to the output of the first layer.
        offset: The mean log growth of the training set, so that initial predictions are near it.
    """

    offset: Tensor

    def __init__(
        self, layer_sizes: Sequence[int], count_feature_size: int = 0, target: HeadTarget = "log"
    ) -> None:
        super().__init__()
        self.target = target
        self.counts = (
            FeatureStandardizer("counts", count_feature_size) if count_feature_size else None
        )

        embedding_size, *hidden_sizes = layer_sizes
        input_sizes = [embedding_size + count_feature_size, *hidden_sizes]
        self.layers = nn.Sequential()
        for input_size, output_size in pairwise(input_sizes):
            self.layers.append(nn.Linear(input_size, output_size))
            self.layers.append(nn.ReLU())
        self.layers.append(nn.Linear(input_sizes[-1], 1))
        self.side_layer = SideInputLayer(hidden_sizes[0] if hidden_sizes else 1)
        self.register_buffer("offset", torch.zeros(()))

    def forward(self, embeddings: Tensor, batch: Batch) -> Tensor:
        """Map `embeddings`, `[batch_size, embedding_size]`, to log2(1 + growth), `[batch_size]`."""
        if self.counts is not None:
            embeddings = torch.cat([embeddings.float(), self.counts(batch)], 1)
        hidden = self.side_layer(self.layers[0](embeddings), batch)
        for layer in islice(self.layers, 1, None):
            hidden = layer(hidden)
        output = hidden.squeeze(1).float()
        if self.target == "count":
            return (output + self.offset.exp2()).clamp(min=1).log2()
        return output + self.offset
