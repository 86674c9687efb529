"""Tests of the variational cascade encoder."""

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from cascnet.batching.sequences import Sequences
from cascnet.nn.variational import GaussianPosterior, VariationalEncoder


def test_posterior_returns_sample_in_training_and_mean_in_evaluation():
    torch.manual_seed(0)
    layer = GaussianPosterior(input_size=3, latent_size=2)
    inputs = torch.randn(1, 3).expand(20_000, 3)
    mean, log_variance = torch.nn.Linear.forward(layer, inputs).chunk(2, 1)
    posterior = Normal(mean, (log_variance / 2).exp())

    samples, divergence = layer(inputs)
    torch.testing.assert_close(divergence, kl_divergence(posterior, Normal(0, 1)))
    torch.testing.assert_close(samples.std(0), posterior.stddev[0], rtol=0.03, atol=0)

    evaluation_output, _ = layer.eval()(inputs)
    assert torch.equal(evaluation_output, mean)


def test_padding_does_not_change_embeddings_or_losses(monkeypatch):
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)
    encoder = VariationalEncoder(3, gru_sizes=[4], latent_size=2, flow_count=2, branches="both")
    # Two cascades of 1 and 6 events, followed by 3 padding rows and a padding cascade.
    inputs = torch.randn(10, 3)
    cascade_indices = torch.arange(10).clamp(max=1)
    event_mask = torch.arange(10) < 7
    sequences = Sequences(torch.tensor([0, 1, 7]), cascade_indices[:7], event_mask[:7])
    padded_sequences = Sequences(torch.tensor([0, 1, 7, 7]), cascade_indices, event_mask)

    embeddings, losses = encoder(inputs[:7], sequences)
    padded_embeddings, padded_losses = encoder(inputs, padded_sequences)
    torch.testing.assert_close(padded_embeddings[:2], embeddings)
    torch.testing.assert_close(padded_losses, losses)
    assert losses["node_kl"].item() != pytest.approx(0)
