"""Time bins and binned event counts."""

import numpy as np
import pytest

from cascnet import Task
from cascnet.features.timing import compute_recent_log_counts, compute_time_bins
from tests.helpers import read_rows


@pytest.fixture
def observed():
    events = [(1, 0), (1, 9), (1, 10), (1, 29), (1, 30), (2, 0)]
    return Task(30, 60).cut(read_rows("cascade time", *events))


def test_time_bins_divide_window_equally(observed):
    assert compute_time_bins(observed, 3).tolist() == [0, 0, 1, 2, 0]


def test_recent_counts_sum_from_each_bin_to_window_end(observed):
    log_counts = compute_recent_log_counts(observed, 3)
    np.testing.assert_allclose(2**log_counts - 1, [[4, 2, 1], [1, 0, 0]], rtol=1e-6)
