"""CasCN's output, against a dense reference implementation."""

import numpy as np
import torch

from tests.helpers import fit_on_splits, split_cascades
from tests.models.neural.cascn.dense_reference import run_dense_recurrence

MAX_NODES = 12
TIME_BIN_SECONDS = 600


def test_output_equals_dense_reference_on_truncated_cascades(simulated):
    splits = split_cascades(simulated, min_observed=3)
    options = {"max_nodes": MAX_NODES, "order": 3, "count_bins": 0}
    model = fit_on_splits("cascn", splits, options, trainer={"max_epochs": 2, "accelerator": "cpu"})
    observed = splits.test.observed
    assert observed.size.max() > MAX_NODES

    state_sums = []
    for start, size in zip(observed.ptr[:-1], observed.size.clip(max=MAX_NODES), strict=True):
        events = slice(start, start + size)
        states = run_dense_recurrence(model.encoder, observed.parent[events])
        bin_indices = (observed.delay[events] // TIME_BIN_SECONDS).astype(int)
        state_sums.append(model.pool.decay[bin_indices] @ states.sum(1))
    expected = model.head(torch.stack(state_sums).asinh(), None)

    batch = model.build_dataset(observed)[np.arange(len(observed))]
    torch.testing.assert_close(model(batch).log_growth, expected)
