"""Each event's share of a Hawkes forecast."""

import numpy as np
import pytest
import torch

from cascnet.models.point_process._kernels import ExponentialKernel, PowerLawKernel
from cascnet.models.point_process._renewal import solve_renewal_equation
from cascnet.models.point_process.hawkes.descendants import count_descendants
from tests.helpers import fit_on_splits, read_rows, split_cascades


def create_tensor(values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.mark.parametrize(
    "kernel",
    [
        ExponentialKernel(create_tensor([[[2.0]]])),
        PowerLawKernel(create_tensor([[[0.1]]]), create_tensor([[[0.5]]])),
    ],
)
def test_shares_equal_forecasts_of_single_events(kernel):
    ages = create_tensor([[1, 0.4, 0.01]])
    marks = create_tensor([[5, 0.3, 0.8]])
    arguments = (create_tensor([23]), create_tensor([0.6]))
    rate = create_tensor([2])
    shares = count_descendants(kernel, ages, marks, *arguments, background_rate=rate)
    for index in range(3):
        expected = solve_renewal_equation(kernel, ages[:, [index]], marks[:, [index]], *arguments)
        assert shares.events[0, index].item() == pytest.approx(expected.item(), rel=1e-6)
    expected = solve_renewal_equation(kernel, ages, 0 * marks, *arguments, background_rate=rate)
    assert shares.background.item() == pytest.approx(expected.item())


def test_fallback_forecast_is_attributed_to_observed_size(simulated):
    splits = split_cascades(simulated.take(np.arange(60)))
    model = fit_on_splits("sehp", splits, {"prior": False})
    cascades = read_rows("cascade time", (1, 5), *[(2, time**2) for time in range(40)], end=10**6)
    table = model.explain_forecast(cascades)
    growth = model.predict(cascades)["predicted_growth"]
    assert table.select("source", "contribution", "method").row(0) == (
        "observed size",
        growth[0],
        "fallback",
    )
    assert table["event"][1:].to_list() == list(range(40))
    assert table["contribution"][1:].sum() == pytest.approx(growth[1])
