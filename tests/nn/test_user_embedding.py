"""Tests of the user embedding's sparse and dense gradients."""

import numpy as np
import pytest
import torch

from cascnet.nn.user_embedding import UserEmbedding

# Row 0 is for unknown users. Row 2 occurs twice, and rows 3 and 5 do not occur.
INDICES = torch.tensor([2, 0, 4, 2, 1])


@pytest.fixture
def embedding():
    torch.manual_seed(0)
    module = UserEmbedding(3)
    module.set_vocabulary(np.arange(5))
    return module


def compute_gradient(embedding):
    embedding.zero_grad()
    embedding(INDICES).square().sum().backward()
    return embedding.weight.grad


def test_sparse_gradient_equals_default_dense_gradient(embedding):
    dense_gradient = compute_gradient(embedding)
    embedding.sparse = True
    sparse_gradient = compute_gradient(embedding)

    assert sparse_gradient.is_sparse
    assert not dense_gradient.is_sparse
    assert torch.equal(dense_gradient, sparse_gradient.to_dense())


@pytest.mark.parametrize("optimizer_class", [torch.optim.Adam, torch.optim.RMSprop])
def test_dense_only_optimizer_updates_indexed_rows(embedding, optimizer_class):
    initial_weight = embedding.weight.detach().clone()
    optimizer = optimizer_class(embedding.parameters())
    compute_gradient(embedding)
    optimizer.step()

    is_updated = (embedding.weight != initial_weight).any(1)
    assert is_updated.tolist() == [True, True, True, False, True, False]
