"""The variational cascade encoder that VaCas and CasFlow share."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from cascnet.batching.batch import compute_masked_mean
from cascnet.batching.sequences import Sequences
from cascnet.nn.flows import PlanarFlows
from cascnet.nn.gru import BiGRUStack, SequenceGRU

EncoderBranches = Literal["both", "recurrent", "variational"]


class GaussianPosterior(nn.Linear):
    """A linear layer that outputs the mean and the log variance of a diagonal Gaussian."""

    def __init__(self, input_size: int, latent_size: int) -> None:
        super().__init__(input_size, 2 * latent_size)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """Sample the posterior of each row of `inputs`, `[row_count, input_size]`.

        Returns:
            The samples and the KL divergence of each coordinate from N(0, 1), both
            `[row_count, latent_size]`. In evaluation mode, they are the means and zeros.
        """
        mean, log_variance = super().forward(inputs).float().chunk(2, 1)
        if not self.training:
            return mean, torch.zeros_like(mean)
        std = (0.5 * log_variance).exp()
        kl_divergence = 0.5 * (mean.square() + std.square() - log_variance - 1)
        sample = torch.addcmul(mean, std, torch.randn_like(std))
        return sample, kl_divergence


class HierarchicalVAE(nn.Module):
    """A VAE of each event, followed by a VAE of the sequence of the events' latent vectors.

    Args:
        input_size: The number of features per event.
        latent_size: The size of the latent vector of an event, and of a cascade.
        flow_count: The number of planar flows applied to the cascade's latent vector. It may be 0.
    """

    def __init__(self, input_size: int, latent_size: int, flow_count: int) -> None:
        super().__init__()
        hidden_size = 2 * latent_size
        self.node_encoder = nn.Sequential(
            nn.Linear(input_size, input_size), GaussianPosterior(input_size, latent_size)
        )
        self.node_decoder = nn.Sequential(
            nn.Linear(latent_size, latent_size), nn.Linear(latent_size, input_size)
        )
        self.encoder = SequenceGRU(latent_size, hidden_size)
        self.posterior = GaussianPosterior(hidden_size, latent_size)
        self.flows = PlanarFlows(latent_size, flow_count) if flow_count else None
        self.decoder = SequenceGRU(latent_size, hidden_size)
        self.decoded = nn.Linear(hidden_size, latent_size)

    def forward(self, inputs: Tensor, sequences: Sequences) -> tuple[Tensor, dict[str, Tensor]]:
        """Encode the events' `inputs`, `[row_count, input_size]`.

        Returns:
            The cascades' latent vectors, `[batch_size, latent_size]`, and the scalar auxiliary
            losses by name. The losses exclude padding, and there are none in evaluation mode.
        """
        node_latent, node_kl = self.node_encoder(inputs)
        cascade_latent, cascade_kl = self._encode_cascades(node_latent, sequences)
        if not self.training:
            return cascade_latent, {}

        decoder_inputs = cascade_latent.index_select(0, sequences.cascade)
        reconstructed_latent = self.decoded(self.decoder(decoder_inputs, sequences))
        event_losses = {
            "node_reconstruction": (self.node_decoder(node_latent) - inputs).square(),
            "node_kl": node_kl,
            "cascade_reconstruction": (reconstructed_latent - node_latent).square(),
        }
        event_count = sequences.ptr[-1]
        event_weights = sequences.mask / event_count
        losses = {name: (loss.mean(1) * event_weights).sum() for name, loss in event_losses.items()}
        cascade_mask = sequences.ptr.diff() > 0
        losses["cascade_kl"] = compute_masked_mean(cascade_kl.mean(1), cascade_mask)
        return cascade_latent, losses

    def _encode_cascades(self, node_latent: Tensor, sequences: Sequences) -> tuple[Tensor, Tensor]:
        """Return the latent vectors and their KL divergences, both `[batch_size, latent_size]`."""
        final_states = sequences.select_last(self.encoder(node_latent, sequences))
        latent, kl_divergence = self.posterior(final_states)
        if self.flows is None:
            return latent, kl_divergence

        with torch.autocast(latent.device.type, enabled=False):
            transformed_latent, log_determinant = self.flows(latent)
        # The prior applies to the flows' output, and the change of variables divides the
        # posterior density by the Jacobian determinant.
        kl_divergence = kl_divergence + 0.5 * (transformed_latent.square() - latent.square())
        kl_divergence = kl_divergence - log_determinant[:, None] / latent.shape[1]
        return transformed_latent, kl_divergence


class VariationalEncoder(nn.Module):
    """Embeds a cascade as its latent vector, followed by the final states of bidirectional GRUs.

    Args:
        input_size: The number of features per event.
        gru_sizes: The hidden size of each layer of the `BiGRUStack`.
        latent_size: The latent size of the `HierarchicalVAE`.
        flow_count: The number of planar flows in the `HierarchicalVAE`.
        branches: Whether to use the GRUs (`recurrent`), the VAE (`variational`), or `both`.

    Attributes:
        output_size: The size of an embedding.
    """

    def __init__(
        self,
        input_size: int,
        gru_sizes: Sequence[int],
        latent_size: int,
        flow_count: int,
        branches: EncoderBranches,
    ) -> None:
        super().__init__()
        self.vae: HierarchicalVAE | None = None
        self.grus: BiGRUStack | None = None
        self.output_size = 0
        if branches != "recurrent":
            self.vae = HierarchicalVAE(input_size, latent_size, flow_count)
            self.output_size += latent_size
        if branches != "variational":
            self.grus = BiGRUStack(input_size, gru_sizes)
            self.output_size += self.grus.output_size

    def forward(self, inputs: Tensor, sequences: Sequences) -> tuple[Tensor, dict[str, Tensor]]:
        """Encode the events' `inputs`, `[row_count, input_size]`.

        Returns:
            The embeddings, `[batch_size, output_size]`, and the VAE's auxiliary losses by name.
        """
        embeddings = []
        auxiliary_losses = {}
        if self.vae is not None:
            latent, auxiliary_losses = self.vae(inputs, sequences)
            embeddings.append(latent)
        if self.grus is not None:
            embeddings.append(self.grus(inputs, sequences).float())
        return torch.cat(embeddings, 1), auxiliary_losses
