"""DeepCas' output, against torch's bidirectional GRU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.helpers import fit_on_splits, split_cascades

WALKS_PER_GROUP = 20


@pytest.fixture(scope="module")
def splits(simulated):
    return split_cascades(simulated, min_observed=3)


@pytest.fixture(scope="module")
def model(splits):
    options = {"walks": 50, "min_user_cascades": 2}
    return fit_on_splits(
        "deepcas", splits, options, trainer={"max_epochs": 3, "accelerator": "cpu"}
    )


def build_reference_gru(model):
    """Return a bidirectional `torch.nn.GRU` with the weights of the model's two GRUs."""
    state = {}
    for suffix, layer in {"l0": model.forwards, "l0_reverse": model.backwards}.items():
        state |= {f"{name}_{suffix}": value for name, value in layer.state_dict().items()}
    gru = torch.nn.GRU(model.forwards.input_size, model.forwards.hidden_size, bidirectional=True)
    gru.load_state_dict(state)
    return gru


def test_output_equals_bidirectional_gru_on_each_walk(splits, model):
    observed = splits.test.observed
    gru = build_reference_gru(model)
    walks = model.sample_walks(observed)
    position_weights = model.attention.position.softmax(0)
    cascade_indices = np.arange(8)

    embeddings = []
    for index in cascade_indices:
        steps = slice(walks.ptr[index], walks.ptr[index + 1])
        walk_starts = np.flatnonzero(walks.positions[steps] == 0)
        size_bucket = min(int(np.log2(observed.size[index] + 1)), model.attention.largest_bucket)
        rate = model.attention.rate[size_bucket].sigmoid()
        embedding = 0
        for walk_index, tokens in enumerate(np.split(walks.tokens[steps], walk_starts[1:])):
            states, _ = gru(model.users.weight[tokens])
            walk_weight = (1 - rate) ** (walk_index // WALKS_PER_GROUP) * rate
            embedding = embedding + walk_weight * position_weights[: len(tokens)] @ states
        embeddings.append(embedding)

    batch = model.build_dataset(observed)[cascade_indices]
    expected = model.head(torch.stack(embeddings), batch)
    torch.testing.assert_close(model(batch).log_growth, expected)


def test_forecast_is_independent_of_event_times(splits, model):
    observed = splits.test.observed
    rescaled = replace(observed, delay=observed.delay / 7)
    assert np.array_equal(model.forecast(rescaled).growth, model.forecast(observed).growth)
