import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascnet.data.trees import assemble_cascades
from tests.helpers import read_rows

USER_LINK_COLUMNS = "cascade time user parent_user"
EVENT_LINK_COLUMNS = "cascade time event parent_event"
SMALL_INTEGERS = st.integers(0, 5)
# Tuples of cascade, time, user, parent user and follower count.
EVENT_ROWS = st.lists(st.tuples(st.integers(0, 1), *[SMALL_INTEGERS] * 4), min_size=1)


def get_applied_repairs(cascades):
    return {name: count for name, count in cascades.repairs.items() if count}


def test_parent_user_resolves_to_earliest_event_of_user():
    cascades = read_rows(
        USER_LINK_COLUMNS, (1, 9, 3, 2), (1, 0, 1, None), (1, 7, 2, 1), (1, 5, 2, 1)
    )
    assert cascades.delay.tolist() == [0, 5, 7, 9]
    assert cascades.parent.tolist() == [-1, 0, 0, 1]
    assert not get_applied_repairs(cascades)


@pytest.mark.parametrize("root_parent", [None, 0, -1, 1])
def test_root_parent_may_be_null_placeholder_or_self(root_parent):
    cascades = read_rows(USER_LINK_COLUMNS, (1, 5, 2, 1), (1, 0, 1, root_parent))
    assert cascades.user.tolist() == [1, 2]
    assert not get_applied_repairs(cascades)


def test_each_repair_is_applied_and_counted(messages):
    cascades = read_rows(
        EVENT_LINK_COLUMNS,
        (1, 10, "root", None),
        (1, 4, "early", "root"),
        (1, 12, "orphan", "deleted"),
        (1, 13, "child", "late_parent"),
        (1, 14, "late_parent", "orphan"),
        (1, 11, "late_parent", "root"),
    )
    assert cascades.delay.tolist() == [0, 2, 3, 4]
    assert cascades.parent.tolist() == [-1, 0, 0, 1]
    assert get_applied_repairs(cascades) == dict.fromkeys(
        ["repeated_event", "before_root", "missing_parent", "later_parent"], 1
    )
    assert "1 events precede their root" in messages.text


def test_parent_precedes_child_with_equal_time():
    cascades = read_rows(
        USER_LINK_COLUMNS, (1, 0, 1, 5), (1, 0, 5, 9), (1, 0, 9, None), (1, 0, 2, 404)
    )
    assert cascades.user.tolist() == [9, 5, 1, 2]
    assert cascades.parent.tolist() == [-1, 0, 1, 0]


def test_parent_cycles_are_broken_and_counted():
    cascades = read_rows(
        USER_LINK_COLUMNS, (1, 0, 1, None), (1, 3, 2, 3), (1, 3, 3, 2), (2, 0, 1, 2), (2, 1, 2, 1)
    )
    assert cascades.parent.tolist() == [-1, 0, 1, -1, 0]
    assert get_applied_repairs(cascades) == {"parent_cycle": 2}


def test_table_without_parent_columns_reports_no_repairs():
    cascades = read_rows("cascade time", (1, 3), (1, 0), (1, 8))
    assert cascades.parent.tolist() == [-1, 0, 0]
    assert cascades.provides == ()
    assert not get_applied_repairs(cascades)


def test_rounding_error_does_not_move_event_across_window_boundary():
    start = 2**30 - 100.1
    cascades = read_rows("cascade time", (1, start), (1, start + 3600))
    assert cascades.delay.tolist() == [0, 3600]


def test_deep_chain_with_equal_times_is_sorted_topologically():
    user = np.arange(100_000, 0, -1)
    zeros = np.zeros(len(user), int)
    cascades = assemble_cascades(np.array([1]), zeros, zeros, user=user, parent_user=user + 1)
    assert np.array_equal(cascades.user, user)
    assert np.array_equal(cascades.parent, np.arange(len(user)) - 1)


@given(EVENT_ROWS, st.randoms())
def test_trees_are_valid_and_independent_of_row_order(rows, rng):
    def assemble_rows():
        cascade, time, user, parent_user, followers = np.array(rows).T
        ids, cascade = np.unique(cascade, return_inverse=True)
        return assemble_cascades(
            ids, cascade, time, user=user, parent_user=parent_user, followers=followers
        )

    cascades = assemble_rows()
    rng.shuffle(rows)
    assert assemble_rows().fingerprint == cascades.fingerprint
    assert len(cascades.delay) + cascades.repairs["before_root"] == len(rows)
    parent = cascades.compute_parent_indices()
    children = np.flatnonzero(cascades.parent >= 0)
    assert np.array_equal(np.flatnonzero(parent < 0), cascades.ptr[:-1])
    assert (parent[children] < children).all()
    assert (cascades.delay[children] >= cascades.delay[children - 1]).all()
