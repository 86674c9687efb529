"""The base class of neural models that consist of a cascade encoder and a regression head."""

from abc import abstractmethod
from typing import NamedTuple, override

import torch
from torch import Tensor

from cascnet.batching.batch import Batch
from cascnet.models.neural.base import ModelOutput, NeuralModel
from cascnet.nn.head import RegressionHead


class CascadeEncoding(NamedTuple):
    """The result of `EmbeddingModel.encode_cascades`.

    Attributes:
        embeddings: The representation of each cascade, `[batch_size, encoding_size]`.
        auxiliary_losses: Scalar terms to add to the training loss, by name. It may be empty.
    """

    embeddings: Tensor
    auxiliary_losses: dict[str, Tensor]


class EmbeddingModel(NeuralModel):
    """A model that encodes each cascade as a vector, and regresses log2(1 + growth) on it.

    To add a layer or an auxiliary loss to such a model, override `encode_cascades`:

        class ProjectedVaCas(VaCas):
            def __init__(self, *, l2_weight: float = 0.01, **options):
                super().__init__(**options)
                self.l2_weight = l2_weight
                self.projection = nn.Linear(self.encoding_size, self.embedding_size)

            def encode_cascades(self, batch):
                embeddings, losses = super().encode_cascades(batch)
                embeddings = self.projection(embeddings)
                l2_loss = compute_masked_mean(embeddings.square().mean(1), batch.cascade_mask)
                return CascadeEncoding(embeddings, losses | {"l2": self.l2_weight * l2_loss})

    Attributes:
        encoding_size: The size of a cascade's embedding.
        head: Maps the embeddings and the batch to log2(1 + growth).
    """

    encoding_size: int
    head: RegressionHead

    @abstractmethod
    def encode_cascades(self, batch: Batch) -> CascadeEncoding:
        """Return the embedding of each cascade in `batch`, and the encoder's auxiliary losses."""

    @override
    def embed_batch(self, batch: Batch) -> Tensor:
        """Return the encoder's embeddings, followed by `batch.side_features` if there are any."""
        embeddings = self.encode_cascades(batch).embeddings
        if not self.side_encoder.feature_count or not self._list_side_layers():
            return embeddings
        return torch.cat([embeddings, batch.side_features], 1)

    @override
    def forward(self, batch: Batch) -> ModelOutput:
        """Return the estimates of log2(1 + growth), `[batch_size]`, and the auxiliary losses."""
        embeddings, auxiliary_losses = self.encode_cascades(batch)
        return ModelOutput(self.head(embeddings, batch), auxiliary_losses)
