"""Tests of the cascade simulator."""

import numpy as np

import cascnet


def test_simulation_is_determined_by_seed():
    def compute_fingerprint(seed):
        return cascnet.simulate(100, users=1000, seed=seed).fingerprint

    fingerprint = compute_fingerprint(seed=0)
    assert compute_fingerprint(seed=0) == fingerprint
    assert compute_fingerprint(seed=1) != fingerprint


def test_simulated_cascades_are_labeled_and_need_no_repairs(simulated):
    assert "simulated" in repr(simulated)
    assert cascnet.inspect(simulated)["simulated"]
    assert not any(simulated.repairs.values())


def test_simulated_sizes_are_heavy_tailed(simulated):
    assert np.median(simulated.lengths) <= 3
    assert simulated.lengths.max() > 100


def test_simulated_activity_peaks_in_evening(simulated):
    timestamps = simulated.spread(simulated.published) + simulated.delay
    hours = timestamps // 3600 % 24
    evening_event_count = np.isin(hours, [19, 20, 21]).sum()
    morning_event_count = np.isin(hours, [7, 8, 9]).sum()
    assert evening_event_count > 3 * morning_event_count
