"""User frequencies across cascades."""

from cascnet import Task
from cascnet.features.users import find_frequent_users
from tests.helpers import read_rows


def test_frequent_users_count_distinct_cascades_within_window():
    events = [(1, 0, 5), (1, 1, 6), (1, 2, 6), (1, 3, None), (2, 0, 5), (2, 1, None), (2, 50, 6)]
    observed = Task(10, 100).cut(read_rows("cascade time user", *events))
    assert find_frequent_users(observed, min_cascades=1).tolist() == [5, 6]
    assert find_frequent_users(observed, min_cascades=2).tolist() == [5]
