"""The Cox proportional hazards model."""

import numpy as np
import pytest
import torch

from cascnet.models.tabular.cox import compute_efron_risks
from tests.helpers import fit_on_splits, split_cascades


def test_efron_risks_match_known_values():
    scores = torch.tensor([1.0, 2, 4, 8]).log()
    risks = compute_efron_risks(scores, tie_counts=torch.tensor([1, 2, 1]))
    assert risks.tolist() == pytest.approx([1, 7 - 6 / 2, 7, 15])


def test_quantiles_are_calibrated_on_training_split(simulated):
    splits = split_cascades(simulated, min_observed=3)
    growth = splits.train.growth

    lower, median, upper = fit_on_splits("cox", splits).forecast(splits.train.observed).quantiles.T

    assert np.mean((lower <= growth) & (growth <= upper)) > 0.8
    assert np.mean(growth <= median) == pytest.approx(0.5, abs=0.15)
