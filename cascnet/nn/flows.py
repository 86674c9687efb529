"""Planar normalizing flows (Rezende and Mohamed, ICML 2015)."""

import torch
from torch import Tensor, nn


class PlanarFlows(nn.Module):
    """A sequence of planar flows, each of which maps z to z + v tanh(w.z + b).

    A flow is invertible if w.v > -1. To ensure that, v is shifted along w before it is used.
    """

    def __init__(self, latent_size: int, flow_count: int) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.randn(flow_count, latent_size) / latent_size**0.5)
        self.v = nn.Parameter(0.01 * torch.randn(flow_count, latent_size))
        self.b = nn.Parameter(torch.zeros(flow_count))

    def forward(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """Apply all flows to `latent`, `[batch_size, latent_size]`.

        Returns:
            The transformed vectors, `[batch_size, latent_size]`, and the log-determinant of the
            composed map's Jacobian, `[batch_size]`.
        """
        dot_product = (self.w * self.v).sum(1)
        constrained_dot_product = nn.functional.softplus(dot_product) - 1
        shift = (constrained_dot_product - dot_product) / self.w.square().sum(1)
        constrained_v = self.v + shift[:, None] * self.w

        activations = []
        for w, v, b in zip(self.w, constrained_v, self.b, strict=True):
            activation = (latent @ w + b).tanh()
            latent = torch.addr(latent, activation, v)
            activations.append(activation)

        tanh_derivatives = 1 - torch.stack(activations, 1).square()
        log_determinant = (tanh_derivatives * constrained_dot_product).log1p().sum(1)
        return latent, log_determinant
