"""Tests of the GRUs' CPU implementations against `torch.nn.GRUCell` and `torch.nn.GRU`."""

import numpy as np
import pytest
import torch

from cascnet.batching.dataset import CascadeDataset
from cascnet.batching.sequences import SequenceCollator
from cascnet.batching.trees import TreeCollator, merge_paths
from cascnet.nn.gru import BiGRUStack, SequenceGRU, TreeGRU
from tests.helpers import create_observed_trees, generate_random_tree, get_root_path

SEQUENCE_LENGTHS = [3, 1, 6, 3, 2]


@pytest.fixture(params=[torch.float32, torch.float64], ids=["numba", "torch"])
def dtype(request):
    """Select the implementation: only float32 uses the compiled loop."""
    torch.manual_seed(0)
    return request.param


def assert_values_and_gradients_close(actual, expected, inputs):
    torch.testing.assert_close(actual, expected)
    grad_output = torch.randn_like(expected)
    actual_gradients = torch.autograd.grad(actual, inputs, grad_output)
    expected_gradients = torch.autograd.grad(expected, inputs, grad_output)
    torch.testing.assert_close(actual_gradients, expected_gradients)


def test_tree_gru_equals_cell_applied_along_each_path(dtype):
    rng = np.random.default_rng(0)
    observed = create_observed_trees(
        [generate_random_tree(25, rng), generate_random_tree(15, rng)], user_count=3
    )
    features = merge_paths(observed.parent, observed.user, observed.ptr).to_features("trees")
    features = {**features, "user": observed.ragged(observed.user)}
    dataset = CascadeDataset(observed, features, collator=TreeCollator(("trees",), ("user",)))
    trees = dataset[np.arange(2)].trees
    parent_indices = observed.compute_parent_indices()
    paths = [tuple(observed.user[get_root_path(event, parent_indices)]) for event in range(40)]
    assert trees.ptr.diff().tolist() == [len(set(paths[:25])), len(set(paths[25:]))]

    gru = TreeGRU(4, 5).to(dtype)
    embeddings = torch.randn(3, 4, dtype=dtype, requires_grad=True)
    expected = []
    for path in paths:
        state = None
        for token in path:
            state = torch.nn.GRUCell.forward(gru, embeddings[token], state)
        expected.append(state)
    actual = gru(embeddings[trees.token], trees)[trees.item_node]
    assert_values_and_gradients_close(
        actual, torch.stack(expected), [embeddings, *gru.parameters()]
    )


@pytest.fixture
def sequences():
    observed = create_observed_trees([np.arange(length) - 1 for length in SEQUENCE_LENGTHS])
    features = {"user": observed.ragged(observed.user)}
    dataset = CascadeDataset(observed, features, collator=SequenceCollator())
    return dataset[np.arange(len(SEQUENCE_LENGTHS))].sequences


@pytest.mark.parametrize("bidirectional", [False, True])
def test_sequence_gru_equals_torch_gru_on_each_cascade(sequences, bidirectional, dtype):
    gru = SequenceGRU(4, 5, bidirectional=bidirectional).to(dtype)
    inputs = torch.randn(len(sequences.mask), 4, dtype=dtype, requires_grad=True)
    expected = []
    for cascade_inputs in inputs[sequences.mask].split(SEQUENCE_LENGTHS):
        states, _ = torch.nn.GRU.forward(gru, cascade_inputs)
        expected.append(states)
    actual = gru(inputs, sequences)[sequences.mask]
    assert_values_and_gradients_close(actual, torch.cat(expected), [inputs, *gru.parameters()])


def test_stack_returns_final_states_of_both_directions(sequences):
    stack = BiGRUStack(4, [5, 3])
    inputs = torch.randn(len(sequences.mask), 4)
    expected = []
    for states in inputs[sequences.mask].split(SEQUENCE_LENGTHS):
        for layer in stack.layers:
            states, final_states = torch.nn.GRU.forward(layer, states)
        expected.append(final_states.flatten())
    torch.testing.assert_close(stack(inputs, sequences), torch.stack(expected))
