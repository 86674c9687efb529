"""Property-based tests of the readers and of the observation cut."""

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import cascnet
from cascnet.cli.files import write_table
from cascnet.data.ids import decode_ids

SAMPLE_FILES = {
    "table": b"cascade,time,user,parent_user,followers\n1,0,a,,5\n1,2.5,b,a,7\n",
    "dates": b"cascade;time\nx;2024-05-31 18:00\nx;31/05/2024 19:00\n",
    "jsonl": b'{"cascade": 1, "time": 5, "user": "a"}\n{"cascade": 1, "time": 7}\n',
    "paths": b"1\ta\t1464710400\t3\ta:0 a/b:45 a/b/c:120\n2\tb\t1464710500\t1\tb:0\n",
    "sequences": b"1,5 2,6 3,7.5\n4,1 2,2\n",
    "trees": b"['ROOT', 'ROOT', '0.0']->['1', '9', '0.0']\n['1', '9', '0.0']->['2', '9', '0.5']\n",
    "tideh": b"2 1.5\n0 100\n12 9\n",
    "deepcas": b"1\t5 6\t2010\t4\t5:7:1 7:8:1\t2 9\n",
}
BYTE_FRAGMENTS = st.binary(max_size=4) | st.sampled_from(
    [b"\n", b"\r", b",", b"\t", b" ", b'"', b"-", b":", b"nan", b"1e999", b"9" * 25, b"[", b"{}"]
)
IDS = st.sampled_from(["1", "007", "-5", "=a", "a,b", "é", "1234567890123456789", "1.50"])
ROWS = st.lists(
    st.tuples(
        IDS, st.integers(0, 6), st.none() | IDS, st.none() | IDS, st.none() | st.integers(0, 9)
    ),
    min_size=1,
    max_size=12,
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def create_frame(rows, start_time):
    schema = {"cascade": str, "time": int, "user": str, "parent_user": str, "followers": int}
    return pl.DataFrame(rows, schema, orient="row").with_columns(pl.col("time") / 4 + start_time)


def assert_valid_trees(cascades):
    position = np.arange(len(cascades.delay)) - cascades.spread(cascades.ptr[:-1])
    assert np.array_equal(cascades.parent < 0, position == 0)
    assert (cascades.parent < position).all()
    assert np.isfinite(cascades.delay).all()
    assert (cascades.delay[position == 0] == 0).all()
    assert (np.diff(cascades.delay)[position[1:] > 0] >= 0).all()


@pytest.mark.parametrize("format_name", SAMPLE_FILES)
@settings(max_examples=80)
@given(edits=st.lists(st.tuples(st.integers(0, 90), st.integers(0, 6), BYTE_FRAGMENTS), max_size=3))
def test_corrupted_file_is_read_or_raises_error_with_its_name(directory, format_name, edits):
    content = SAMPLE_FILES[format_name]
    for offset, length, fragment in edits:
        content = content[:offset] + fragment + content[offset + length :]
    (directory / "file.txt").write_bytes(content)
    try:
        assert_valid_trees(cascnet.read(directory / "file.txt"))
    except cascnet.CascnetError as error:
        assert edits
        assert "file.txt" in str(error)


@given(ROWS, st.sampled_from([0, 1.7e9]), st.sampled_from([".csv", ".parquet", ".jsonl"]))
def test_export_and_read_preserve_cascades(directory, rows, start_time, suffix):
    cascades = cascnet.read(create_frame(rows, start_time))
    write_table(cascnet.to_frame(cascades), directory / f"events{suffix}")
    restored = cascnet.read(directory / f"events{suffix}")
    assert restored.coverage.end == cascades.coverage.end
    assert list(map(str, restored.ids)) == list(map(str, cascades.ids))
    assert decode_ids(restored.user, restored.text_users) == decode_ids(
        cascades.user, cascades.text_users
    )
    for name in ("published", "ptr", "delay", "parent", "followers"):
        np.testing.assert_array_equal(getattr(restored, name), getattr(cascades, name))


@given(ROWS, st.integers(0, 4), st.integers(1, 4))
def test_cut_partitions_events_before_horizon(rows, window_steps, label_steps):
    cascades = cascnet.read(create_frame(rows, 1.7e9), end=2e9)
    assume(cascades.has_root.all())
    task = cascnet.Task(window_steps / 4, (window_steps + label_steps) / 4)
    examples = task.select(cascades).examples
    assert_valid_trees(examples.observed)
    for delay, size, growth in zip(
        np.split(cascades.delay, cascades.ptr[1:-1]),
        examples.observed.size,
        examples.growth,
        strict=True,
    ):
        assert size == max(np.sum(delay < task.observe), 1)
        assert size + growth == np.sum(delay < task.horizon)


@pytest.mark.parametrize(
    ("shape", "size", "depth"),
    [("chain", 10**5, 10**5 - 1), ("star", 10**6, 1), ("cycle", 10**5, 10**5 - 1)],
)
def test_extreme_trees_support_reading_features_and_prediction(shape, size, depth):
    event = np.arange(size) + 1
    parents_by_shape = {
        "chain": event - 1,
        "star": np.minimum(event - 1, 1),
        "cycle": np.roll(event, 1),
    }
    columns = {
        "time": 1.7e9 + event / size,
        "event": event,
        "parent_event": parents_by_shape[shape],
    }
    cascades = cascnet.read(pl.DataFrame(columns).with_columns(cascade=1))
    assert cascnet.feature_table(cascades, groups=["structure"])["structure.depth"].item() == depth
    assert 0 <= cascnet.load("cascnet-base").predict(cascades)["predicted_growth"].item() < 1e9
