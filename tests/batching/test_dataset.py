"""Tests of the compatibility of `CascadeDataset` with PyG."""

import numpy as np
import torch
from torch_geometric.data import Batch
from torch_geometric.nn import GCNConv, global_add_pool

from cascnet import Task
from cascnet.batching.dataset import CascadeDataset


def test_batch_matches_pyg_collation_and_supports_pyg_layers(simulated):
    examples = Task(min_observed=3).select(simulated).examples
    observed = examples.observed
    log_delays = observed.ragged(np.log1p(observed.delay, dtype=np.float32)[:, None])
    dataset = CascadeDataset(observed, {"x": log_delays}, examples.growth)
    cascade_indices = [5, 0, 17, 3]

    batch = dataset[np.array(cascade_indices)]
    pyg_batch = Batch.from_data_list([dataset[index] for index in cascade_indices])
    for name in ("edge_index", "batch", "ptr", "x", "log_growth"):
        assert torch.equal(getattr(batch, name), pyg_batch[name]), name

    convolution = GCNConv(1, 2)

    def encode_graphs(graphs):
        return global_add_pool(convolution(graphs.x, graphs.edge_index), graphs.batch)

    assert torch.equal(encode_graphs(batch), encode_graphs(pyg_batch))
