"""DeepHawkes' outputs and gradients, against a GRU that reads each path separately."""

from itertools import pairwise

import numpy as np
import pytest
import torch

import cascnet
from tests.helpers import fit_on_splits, get_root_path, split_cascades

TIME_BIN_SECONDS = 600


def compute_reference_output(model, observed):
    """Run DeepHawkes as published, with a GRU that reads the full path of each event."""
    gru = torch.nn.GRU(model.gru.input_size, model.gru.hidden_size)
    gru.load_state_dict({f"{name}_l0": value for name, value in model.gru.state_dict().items()})
    user_vectors = model.users.weight[model.users.find_indices(observed.user)]
    parents = observed.compute_parent_indices()

    state_sums = []
    for start, stop in pairwise(observed.ptr):
        state_sum = 0
        for event in range(start, stop):
            states, _ = gru(user_vectors[get_root_path(event, parents)])
            weight = model.pool.decay[int(observed.delay[event] // TIME_BIN_SECONDS)]
            state_sum = state_sum + weight * states[-1]
        state_sums.append(state_sum)

    embeddings = torch.stack(state_sums)
    if model.pool.pooling == "log":
        embeddings = embeddings.asinh()
    return model.head(embeddings, None)


def compute_dense_gradients(output, parameters):
    return [gradient.to_dense() for gradient in torch.autograd.grad(output.sum(), parameters)]


def assert_matches_reference(splits, options):
    model = fit_on_splits(
        "deephawkes", splits, options, trainer={"max_epochs": 2, "accelerator": "cpu"}
    )
    observed = splits.test.observed
    batch = model.build_dataset(observed)[np.arange(len(observed))]
    actual = model(batch).log_growth
    expected = compute_reference_output(model, observed)
    torch.testing.assert_close(actual, expected)

    shared_parameters = [model.users.weight, model.pool.decay]
    actual_gradients = compute_dense_gradients(actual, shared_parameters)
    expected_gradients = compute_dense_gradients(expected, shared_parameters)
    torch.testing.assert_close(actual_gradients, expected_gradients, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"pooling": "sum", "min_user_cascades": 1}])
def test_output_and_gradients_match_per_path_reference(simulated, options):
    assert_matches_reference(split_cascades(simulated, min_observed=3), options)


def test_output_and_gradients_match_per_path_reference_on_weibo(real_data):
    cascades = cascnet.read(real_data / "weibo_first_hour" / "paths.txt")
    assert_matches_reference(
        split_cascades(cascades.take(np.arange(200))), {"min_user_cascades": 1}
    )
