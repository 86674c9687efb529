"""Tests of the scan, the kernels and the compression of weighted points."""

import numpy as np
import pytest
import torch

from cascnet.models.point_process._condense import condense_points
from cascnet.models.point_process._kernels import PowerLawKernel, compute_mixture_rates
from cascnet.models.point_process._scan import compute_decayed_sums, scan_in_parallel
from tests.models.point_process.processes import to_tensor


def sample_uniform(*shape):
    return to_tensor(np.random.default_rng(0).random(shape))


def test_scans_and_gradient_match_quadratic_sum():
    gaps, marks = sample_uniform(2, 3, 37)
    rate = (1 + 3 * sample_uniform(3)).requires_grad_()
    next_times = gaps.cumsum(1)
    ages = next_times[:, :, None] - (next_times - gaps)[:, None]
    decay_matrix = (-rate[:, None, None] * ages.clamp(min=0)).exp().tril()
    expected = (decay_matrix * marks[:, None]).sum(2)

    sums = compute_decayed_sums(gaps, marks, rate)
    torch.testing.assert_close(sums, expected)
    torch.testing.assert_close(
        torch.autograd.grad(sums, rate, marks), torch.autograd.grad(expected, rate, marks)
    )
    decay = (-rate.detach()[:, None] * gaps).exp()
    torch.testing.assert_close(scan_in_parallel(decay, marks), expected)


@pytest.mark.parametrize("theta", [0.05, 0.5, 1, 3])
@pytest.mark.parametrize("cutoff", [1e-4, 0.03, 10])
def test_exponential_mixture_approximates_power_law(cutoff, theta):
    kernel = PowerLawKernel(to_tensor(cutoff), to_tensor(theta))
    rates = compute_mixture_rates(min_cutoff=1e-4, max_time=20)
    ages = torch.logspace(-7, 0, 200, dtype=torch.float64)
    density = (-ages[:, None] * rates).exp() @ (kernel.compute_mixture_weights(rates) * rates)
    torch.testing.assert_close(density, kernel.compute_density(ages), rtol=2e-3, atol=0)


@pytest.mark.parametrize(
    ("function", "tolerance"), [(torch.square, 1e-12), (torch.special.ndtr, 1e-4)]
)
def test_condensed_points_preserve_sums_of_smooth_functions(function, tolerance):
    values, weights = sample_uniform(2, 4, 5000)
    values = 8 * values.sort().values
    condensed = condense_points(values, weights, bin_count=12)
    sums = (function(condensed.points - 3) * condensed.weights).sum(1)
    expected = (function(values - 3) * weights).sum(1)
    torch.testing.assert_close(sums, expected, rtol=tolerance, atol=0)


def test_condensed_points_stay_in_range_when_rounding_error_dominates():
    values, weights = sample_uniform(2, 50, 500)
    values = 10 + values.sort().values
    weights[:, 0] = 3e15
    condensed = condense_points(values, weights, bin_count=10)
    assert condensed.points.min() >= 9.9
    assert condensed.points.max() <= 11.1
    assert condensed.weights.min() >= 0
