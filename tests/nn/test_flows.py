"""Tests of the planar normalizing flows."""

import torch

from cascnet.nn.flows import PlanarFlows


def test_log_determinant_equals_that_of_autograd_jacobian():
    torch.manual_seed(0)
    flows = PlanarFlows(latent_size=4, flow_count=8).double()
    for parameter in flows.parameters():
        parameter.data.normal_(std=1.2)
    latent = torch.randn(6, 4, dtype=torch.float64)

    def transform_vector(vector):
        transformed, _ = flows(vector[None])
        return transformed[0]

    jacobians = torch.func.vmap(torch.func.jacrev(transform_vector))(latent)
    sign, expected = torch.linalg.slogdet(jacobians)
    _, log_determinant = flows(latent)
    assert (sign == 1).all()
    torch.testing.assert_close(log_determinant, expected)
