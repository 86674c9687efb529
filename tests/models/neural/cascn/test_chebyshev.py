"""CasCN's Laplacians, convolution and cells, against dense matrices and PyG."""

import numpy as np
import pytest
import torch
from torch_geometric.nn import ChebConv
from torch_geometric.utils import to_undirected

from cascnet.batching.dataset import CascadeDataset
from cascnet.models.neural.cascn import chebyshev, cpu_recurrence
from cascnet.models.neural.cascn.chebyshev import GraphRecurrence, SnapshotConvolution
from cascnet.models.neural.cascn.laplacian import (
    compute_directed_laplacian,
    compute_undirected_laplacian,
)
from cascnet.models.neural.cascn.snapshots import SnapshotCollator, merge_sibling_leaves
from cascnet.nn.fused.cpu_math import compute_tanh
from tests.helpers import create_observed_trees, generate_random_tree
from tests.models.neural.cascn.dense_reference import (
    build_adjacency_matrix,
    compute_dense_laplacian,
    run_dense_recurrence,
)

MAX_NODES = 14

_rng = np.random.default_rng(0)
# Each tree is an array of parent indices.
TREES = [
    generate_random_tree(MAX_NODES, _rng),
    np.arange(9) - 1,  # A chain.
    np.array([-1, 0, 0, 0, 0, 0, 0]),  # A star.
    generate_random_tree(5, _rng),
    np.array([-1, 0]),
    np.array([-1]),
]


@pytest.fixture(scope="module")
def observed():
    return create_observed_trees(TREES)


def build_snapshots(observed, laplacian):
    features = {
        **merge_sibling_leaves(observed, laplacian),
        "time_bin": observed.ragged(observed.user),
    }
    dataset = CascadeDataset(observed, features, collator=SnapshotCollator())
    return dataset[np.arange(len(observed))].snapshots


def test_sibling_leaves_are_merged_into_one_weighted_node():
    observed = create_observed_trees([np.array([-1, 0, 0, 2, 0, 2, 2]), np.array([-1])])
    snapshots = build_snapshots(observed, compute_undirected_laplacian(observed))
    assert snapshots.multiplicity.tolist() == [[1, 1, 2, 3], [1, 0, 0, 0]]
    assert snapshots.event_parent[0].tolist() == [0, 0, 0, 1, 0, 1, 1]
    assert snapshots.state_count == 4 * 7 + 1


@pytest.mark.parametrize("exact_scale", [True, False])
def test_directed_laplacian_equals_dense_matrix(observed, exact_scale):
    coefficients = observed.ragged(compute_directed_laplacian(observed, exact_scale))
    for index, parents in enumerate(TREES):
        diagonal, down, up, left, right = coefficients[np.array([index])].T
        adjacency = build_adjacency_matrix(parents).astype(np.float32)
        actual = np.diag(diagonal) + adjacency * down + (adjacency * up).T + np.outer(left, right)
        expected = compute_dense_laplacian(parents, exact_scale)
        torch.testing.assert_close(torch.from_numpy(actual), expected)


def test_undirected_convolution_equals_pyg_chebconv(observed):
    snapshots = build_snapshots(observed, compute_undirected_laplacian(observed))
    layer = SnapshotConvolution(MAX_NODES, output_size=2, order=4)
    reference = ChebConv(MAX_NODES, 2, K=4, bias=False)
    for degree, linear in enumerate(reference.lins):
        linear.weight.data = layer.weight[:, degree].T
    node_sums = (layer(snapshots).tanh() * snapshots.multiplicity[:, None, :, None]).sum(2)

    for index, parents in enumerate(TREES):
        node_count = len(parents)
        edge_index = to_undirected(torch.tensor(np.stack([parents[1:], np.arange(1, node_count)])))
        adjacency = torch.zeros(node_count, MAX_NODES)
        adjacency[:, :node_count] = torch.from_numpy(build_adjacency_matrix(parents))
        for step in range(node_count):
            snapshot = torch.where(torch.arange(MAX_NODES) <= step, adjacency, 0)
            expected = reference(snapshot, edge_index, lambda_max=torch.tensor(2.0)).tanh().sum(0)
            torch.testing.assert_close(node_sums[index, step], expected)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize("implementation", [cpu_recurrence, chebyshev], ids=["numba", "torch"])
def test_states_and_gradients_equal_dense_recurrence(observed, cell, implementation, monkeypatch):
    monkeypatch.setattr(cpu_recurrence, "run_recurrence", implementation.run_recurrence)
    monkeypatch.setattr(cpu_recurrence, "MIN_STATES_PER_THREAD", 1)
    torch.manual_seed(0)
    layer = GraphRecurrence(cell, max_nodes=20, hidden_size=3, order=3)
    parameters = list(layer.parameters())
    for parameter in parameters:
        parameter.data.normal_(std=0.3)

    snapshots = build_snapshots(observed, compute_directed_laplacian(observed, exact_scale=True))
    actual = layer(snapshots)[snapshots.event_mask]
    expected = torch.cat([run_dense_recurrence(layer, parents).sum(1) for parents in TREES])
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)

    output_gradient = torch.randn_like(expected)
    actual_gradients = torch.autograd.grad(actual, parameters, output_gradient)
    expected_gradients = torch.autograd.grad(expected, parameters, output_gradient)
    torch.testing.assert_close(actual_gradients, expected_gradients, rtol=1e-3, atol=1e-4)


def test_compiled_tanh_is_accurate_and_propagates_nan():
    inputs = np.array([*np.linspace(-12, 12, 2001), 1e-6, -1e30, np.inf, np.nan], np.float32)
    outputs = [compute_tanh(value) for value in inputs]
    np.testing.assert_allclose(outputs, np.tanh(inputs.astype(float)), rtol=1e-6)
