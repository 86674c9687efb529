"""Tests of the option `event_columns`."""

import numpy as np
import polars as pl
import pytest

import cascnet
from cascnet import CascnetError

EVENT_CSV = """cascade,time,event,published_at,Length,is_reply,note
1,30,c,2024-05-01,3.5,true,x
1,10,b,2024-05-01,,no,x
1,40,c,2024-05-01,9,true,x
2,0,d,2024-05-02,7,false,x
"""


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text(EVENT_CSV)
    return path


def test_attributes_follow_repaired_events_through_cache_and_export(path):
    names = ("length", "is_reply")
    assert cascnet.read(path).event_attributes is None
    frame = cascnet.to_frame(cascnet.read(path, event_columns=names))
    for source in (path, frame):
        cascades = cascnet.read(source, event_columns=names)
        assert cascades.delay.tolist() == [0, 10, 30, 0]
        assert cascades.event_attribute_names == names
        assert cascades.event_attributes.dtype == np.float32
        expected = [[np.nan, np.nan], [np.nan, 0], [3.5, 1], [7, 0]]
        np.testing.assert_array_equal(cascades.event_attributes, expected)


def test_order_of_tied_rows_has_no_effect():
    frame = pl.DataFrame({"cascade": 1, "time": [0, 5, 5], "score": [9, 2, 1]})
    for source in (frame, frame.reverse()):
        cascades = cascnet.read(source, event_columns=["score"])
        assert cascades.event_attributes[:, 0].tolist() == [9, 1, 2]


@pytest.mark.parametrize(
    ("name", "message"),
    [("size", "no column 'size'"), ("note", "line 2.*not a number"), ("time", "ID or a time")],
)
def test_invalid_event_column_raises(path, name, message):
    with pytest.raises(CascnetError, match=message):
        cascnet.read(path, event_columns=[name])


def test_format_without_columns_raises(path):
    path.write_text("17\ta\t1464710400\t2\ta:0 a/b:45\n")
    with pytest.raises(CascnetError, match="applies to the format table"):
        cascnet.read(path, event_columns=["length"])
