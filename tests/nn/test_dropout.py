"""Tests of the dropout layer."""

import pytest
import torch

from cascnet.nn.dropout import Dropout


def test_dropout_in_training_rescales_inputs_to_preserve_mean():
    torch.manual_seed(0)
    inputs = torch.ones(20_000)
    dropout = Dropout(0.2)
    assert dropout(inputs).unique().tolist() == [0, 1.25]
    assert dropout(inputs).mean() == pytest.approx(1, abs=0.02)


def test_dropout_in_evaluation_returns_inputs():
    inputs = torch.ones(100)
    assert torch.equal(Dropout(0.2).eval()(inputs), inputs)
