"""Subclassing the models that consist of a cascade encoder and a head."""

import numpy as np
import pytest
import torch

from cascnet.models.neural._embedding import CascadeEncoding
from cascnet.models.registry import get_model_class
from tests.helpers import fit_on_splits, split_cascades


@pytest.mark.parametrize(
    ("model_name", "base_options"),
    [
        ("cascn", {"hidden_size": 4}),
        ("casflow", {"embedding_size": 4}),
        ("deepcas", {"hidden_size": 4, "walks": 20}),
        ("deephawkes", {"hidden_size": 4}),
        ("deephawkes", {"encoder": "user"}),
        ("vacas", {"branches": "recurrent"}),
    ],
)
def test_subclass_trains_added_layer_through_auxiliary_loss(simulated, model_name, base_options):
    class ModelWithProbe(get_model_class(model_name)):
        def __init__(self, *, probe_size=1):
            super().__init__(**base_options)
            self.probe = torch.nn.Linear(self.encoding_size, probe_size)
            torch.nn.init.zeros_(self.probe.weight)

        def encode_cascades(self, batch):
            embeddings, losses = super().encode_cascades(batch)
            probe_loss = (self.probe(embeddings) - 1).square().mean()
            return CascadeEncoding(embeddings, losses | {"probe": probe_loss})

    splits = split_cascades(simulated.take(np.arange(100)))
    trainer_options = {"max_epochs": 1, "accelerator": "cpu"}
    model = fit_on_splits(ModelWithProbe, splits, {"probe_size": 2}, trainer=trainer_options)

    batch = model.build_dataset(splits.test.observed)[np.arange(5)]
    assert model.encode_cascades(batch).embeddings.shape == (5, model.encoding_size)
    assert model.probe.out_features == 2
    assert model.probe.weight.any()
