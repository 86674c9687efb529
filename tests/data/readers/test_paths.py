"""Tests of the reader for the path format of DeepHawkes and CasFlow."""

import gzip

import numpy as np
import pytest

import cascnet
from cascnet.data.ids import decode_ids

VALID_LINES = "9\t1\t1000\t99\t1/2/3:30 1:0 1/2:10 1/4:12 1/4/2:20 1/4/2/5:40.5\n3\t7\t2000\t0\t7:0"


def read_path_text(directory, text):
    path = directory / "cascades.txt"
    path.write_text(text)
    return cascnet.read(path)


def parse_reference_delays(path, seconds_per_unit):
    """Return the sorted delays by cascade ID, using only string methods."""
    delays_by_id = {}
    for line in path.read_text().splitlines():
        cascade_id, _, _, _, events, *_ = line.split("\t")
        delays = [int(event.partition(":")[2]) * seconds_per_unit for event in events.split()]
        delays_by_id[int(cascade_id)] = sorted(delays)
    return delays_by_id


def test_parent_is_event_with_path_prefix(tmp_path):
    cascades = read_path_text(tmp_path, VALID_LINES)
    assert cascades.ids.tolist() == [3, 9]
    assert cascades.published.tolist() == [2000, 1000]
    assert cascades.user.tolist() == [7, 1, 2, 4, 2, 3, 5]
    assert cascades.parent.tolist() == [-1, -1, 0, 0, 2, 1, 3]
    assert cascades.delay.tolist() == [0, 0, 10, 12, 20, 30, 40.5]
    assert cascades.coverage.end is None


def test_gzip_bom_crlf_and_blank_lines_do_not_change_result(tmp_path):
    path = tmp_path / "cascades.txt.gz"
    text = "\ufeff" + VALID_LINES.replace("\n", " \r\n\r\n")
    path.write_bytes(gzip.compress(text.encode()))
    assert cascnet.read(path).fingerprint == read_path_text(tmp_path, VALID_LINES).fingerprint


def test_twitter_dummy_root_is_not_an_event(tmp_path):
    cascades = read_path_text(tmp_path, "1\t-1\t1000\t3\t-1/5:0 -1/6:4 -1/6/7:9\n")
    assert cascades.user.tolist() == [5, 6, 7]
    assert cascades.parent.tolist() == [-1, 0, 1]


def test_delays_are_in_days_if_publication_times_are_dates(tmp_path):
    cascades = read_path_text(tmp_path, "1\t1\t1970-01-03\t1\t1:0 1/2:3\n")
    assert cascades.published.tolist() == [2 * 86400]
    assert cascades.delay.tolist() == [0, 3 * 86400]


def test_text_user_ids_are_preserved(tmp_path):
    text = "a\tann\t5\t2\tann:0 ann/bö:1 ann/bö/3:2\nb\tcy\t5\t1\tcy:0"
    cascades = read_path_text(tmp_path, text)
    assert decode_ids(cascades.user, cascades.text_users) == ["ann", "bö", 3, "cy"]


@pytest.mark.parametrize(
    ("invalid_line", "expected_message"),
    [
        ("4\t1\t1000\t1", "line 3: expected five fields"),
        ("4\t1\tsoon\t1\t1:0", "line 3.*publication time"),
        ("4\t1\t1000\t1\t1:0 1/2:x", "line 3: '1/2:x' is not an event"),
        ("4\t1\t1000\t1\t1:0 1/2", "line 3: '1/2' is not an event"),
        ("9\t1\t1000\t1\t1:0", "line 3: cascade '9' is already in .*line 1"),
    ],
)
def test_invalid_line_error_reports_line_number(tmp_path, invalid_line, expected_message):
    with pytest.raises(cascnet.CascnetError, match=expected_message):
        read_path_text(tmp_path, f"{VALID_LINES}\n{invalid_line}\n")


@pytest.mark.parametrize(
    ("dataset", "seconds_per_unit"), [("weibo", 1), ("twitter", 1), ("aps", 86400)]
)
def test_real_files_match_reference_parser(real_data, dataset, seconds_per_unit):
    path = real_data / "formats" / f"{dataset}_paths.txt"
    delays_by_id = parse_reference_delays(path, seconds_per_unit)
    expected_ids = sorted(delays_by_id)
    expected_delays = np.concatenate([delays_by_id[cascade_id] for cascade_id in expected_ids])
    cascades = cascnet.read(path)
    assert cascades.ids.tolist() == expected_ids
    assert np.array_equal(cascades.delay, expected_delays)
