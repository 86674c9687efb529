"""Tests of joining the item table and the stimulus table to cascades."""

import numpy as np
import pytest

from cascnet import CascnetError, Task, inspect
from tests.helpers import read_rows

ITEMS_CSV = """Cascade;Verified;followers;likes;myScore
3;TRUE;1.200;9;0,5
1;no;;9;2
8;no;1;1;1
"""


@pytest.fixture
def read_with_side_table(tmp_path):
    """Return a function that reads three cascades with `content` as the table of `option_name`."""

    def write_and_read(option_name, content, **options):
        path = tmp_path / "side.csv"
        path.write_text(content)
        options[option_name] = path
        return read_rows("cascade time", (1, 1000), (2, 2000), (3, 3000), **options)

    return write_and_read


def test_item_table_uses_only_default_columns(read_with_side_table):
    cascades = read_with_side_table("items", ITEMS_CSV)
    assert cascades.item_names == ("followers", "verified")
    np.testing.assert_equal(cascades.items, [[np.nan, 0], [np.nan, np.nan], [1200, 1]])


def test_item_columns_option_appends_columns(read_with_side_table):
    cascades = read_with_side_table("items", ITEMS_CSV, item_columns=["myScore"])
    np.testing.assert_equal(cascades.items[:, 2], [2, np.nan, 0.5])


def test_stimulus_is_relative_to_root_and_truncated_to_window(read_with_side_table):
    content = "cascade,time,stimulus\n2,2050,7\n2,2005,3\n1,1000,1\n"
    cascades = read_with_side_table("stimulus", content)
    assert cascades.stimulus.tolist() == [[[0, 1], [0, 0]], [[5, 3], [50, 7]], [[0, 0], [0, 0]]]
    assert Task(10, 100).cut(cascades).stimulus[1].tolist() == [[5, 3], [0, 0]]


@pytest.mark.parametrize(
    ("option_name", "content", "expected_message"),
    [
        ("items", "cascade,likes\n1,5\n", "item_columns"),
        ("items", "cascade,length\n1,5\n1,6\n", "line 3.*is a duplicate"),
        ("items", "cascade,length\n1,long\n", "'long' is not a number"),
        ("items", "cascade,length\n9,5\n", "No cascade of"),
        ("stimulus", "cascade,time,stimulus\n1,1000,-2\n", "0 or more"),
        ("stimulus", "cascade,time,stimulus\n2,5,1\n", "absolute times, or neither"),
    ],
)
def test_invalid_side_table_raises_error(
    read_with_side_table, option_name, content, expected_message
):
    with pytest.raises(CascnetError, match=expected_message):
        read_with_side_table(option_name, content)


def test_inspect_computes_sizes_from_popularity(read_with_side_table):
    cascades = read_with_side_table("items", "cascade,popularity\n1,4\n3,90\n")
    size_statistics = inspect(cascades)["size"]
    assert size_statistics["min"] == 5
    assert size_statistics["max"] == 91
