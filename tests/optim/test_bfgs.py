"""Tests of the batched bound-constrained optimizer."""

import torch

from cascnet.optim.bfgs import minimize_batch


def test_each_problem_converges_to_its_minimum_or_bound():
    def compute_rosenbrock(point, target):
        return (target - point[0]).square() + 20 * (point[1] - point[0].square()).square()

    targets = torch.linspace(-1, 2, 31, dtype=torch.float64)
    bounds = targets.new_tensor([(-5, 1.45), (-5, 5)])
    minimum = minimize_batch(compute_rosenbrock, targets.new_zeros(2, 31), bounds, [targets])

    bounded_targets = targets.clamp(max=1.45)
    expected = torch.stack([bounded_targets, bounded_targets.square()])
    torch.testing.assert_close(minimum.x, expected, atol=1e-3, rtol=0)
    assert minimum.converged.all()
    assert torch.equal(minimum.at_bound, targets > 1.45)


def test_problem_with_nan_objective_does_not_converge():
    def compute_parabola(point, scale):
        return scale * point[0].square()

    scales = torch.tensor([1, torch.nan], dtype=torch.float64)
    bounds = scales.new_tensor([(-2, 2)])
    minimum = minimize_batch(compute_parabola, scales.new_ones(1, 2), bounds, [scales])
    assert minimum.converged.tolist() == [True, False]
