"""Tests of the optimizer and the gradient clipping that accept sparse gradients."""

import pytest
import torch
from torch.nn.functional import embedding
from torch.nn.utils import clip_grad_norm_, clip_grad_value_

from cascnet.optim.gradients import clip_gradients
from cascnet.optim.lazy_adamw import LazyAdamW

EMBEDDING_INDICES = torch.tensor([2, 0, 2, 2])
USED_ROWS = [0, 2]
UNUSED_ROWS = [1, 3]


def create_parameters():
    """Return an embedding table, `[4, 3]`, and a weight, `[3]`, with fixed values."""
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).requires_grad_() for shape in [(4, 3), (3,)]]


def accumulate_gradients(table, weight, sparse):
    outputs = embedding(EMBEDDING_INDICES, table, sparse=sparse) @ weight
    loss = (outputs * torch.arange(4)).sin().sum()
    loss.backward()


def optimize_parameters(optimizer_class, sparse):
    """Return the parameters after five steps, each of which accumulates two gradients."""
    parameters = create_parameters()
    optimizer = optimizer_class([{"params": parameters}], lr=0.1, weight_decay=0.2)
    for _ in range(5):
        optimizer.zero_grad()
        accumulate_gradients(*parameters, sparse=sparse)
        accumulate_gradients(*parameters, sparse=sparse)
        optimizer.step()
    return parameters


def test_lazy_adamw_matches_adamw_on_used_rows_and_skips_unused_rows():
    table, weight = optimize_parameters(LazyAdamW, sparse=True)
    expected_table, expected_weight = optimize_parameters(torch.optim.AdamW, sparse=False)
    initial_table, _ = create_parameters()
    torch.testing.assert_close(weight, expected_weight)
    torch.testing.assert_close(table[USED_ROWS], expected_table[USED_ROWS])
    assert torch.equal(table[UNUSED_ROWS], initial_table[UNUSED_ROWS])


@pytest.mark.parametrize(
    ("by_value", "clip_dense_gradients"), [(False, clip_grad_norm_), (True, clip_grad_value_)]
)
def test_sparse_clipping_matches_dense_clipping(by_value, clip_dense_gradients):
    sparse_parameters = create_parameters()
    accumulate_gradients(*sparse_parameters, sparse=True)
    clip_gradients(sparse_parameters, 0.1, by_value)

    dense_parameters = create_parameters()
    accumulate_gradients(*dense_parameters, sparse=False)
    clip_dense_gradients(dense_parameters, 0.1)

    for actual, expected in zip(sparse_parameters, dense_parameters, strict=True):
        torch.testing.assert_close(actual.grad.to_dense(), expected.grad)
