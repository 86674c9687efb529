"""Tests of reading event tables: CSV dialects, time formats, IDs and error messages."""

import gzip
import io

import pandas as pd
import polars as pl
import pytest

import cascnet
from cascnet import CascnetError

CLEAN_CSV = """cascade,time,user,parent_user,followers
7,1706781600,11,,1200
7,1706781660.5,12,11,5
7,1706785200,13,12,
12,1707904800,12,,5
"""


@pytest.fixture
def read_content(tmp_path):
    """Return a function that writes a string or bytes to a file and reads it as cascades."""

    def write_and_read(content, file_name="events.csv", **options):
        path = tmp_path / file_name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return cascnet.read(path, **options)

    return write_and_read


def test_clean_csv_gives_expected_cascades(read_content):
    cascades = read_content(CLEAN_CSV)
    assert cascades.ids.tolist() == [7, 12]
    assert cascades.delay.tolist() == [0, 60.5, 3600, 0]
    assert cascades.parent.tolist() == [-1, 0, 1, -1]
    assert cascades.published.tolist() == [1706781600, 1707904800]
    assert cascades.coverage.end == 1707904800
    assert cascades.provides == ("parents", "users", "followers")


CSV_VARIANTS = {
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "decimal comma": CLEAN_CSV.replace(",", ";").replace(".5", ",5").replace("1200", "1.200"),
    "grouped thousands": CLEAN_CSV.replace("1200", '"1,200"'),
    "bom and crlf": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "mixed-case header": CLEAN_CSV.replace(
        "cascade,time,user,parent_user", "CASCADE,Time,User,Parent User"
    ),
    "padded": CLEAN_CSV.replace(",", " , "),
    "title line": 'Our "cascade time export\n\n' + CLEAN_CSV,
    "empty rows": CLEAN_CSV.replace("\n7,", "\n\n,,,,\n7,") + "\n\n",
    "pandas index": pd.read_csv(io.StringIO(CLEAN_CSV)).to_csv(),
    "r missing values": CLEAN_CSV.replace(",,", ",NA,").replace("12,\n", "12,NA\n"),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_equals_clean_csv(read_content, variant):
    assert read_content(CSV_VARIANTS[variant]).fingerprint == read_content(CLEAN_CSV).fingerprint


def test_parquet_json_and_frames_equal_csv(read_content):
    frame = pl.read_csv(CLEAN_CSV.encode())
    parquet_buffer = io.BytesIO()
    frame.write_parquet(parquet_buffer)
    results = [
        read_content(gzip.compress(CLEAN_CSV.encode()), "events.csv.gz"),
        read_content(parquet_buffer.getvalue(), "odd [1] *.parquet"),
        read_content(frame.write_ndjson(), "events.jsonl"),
        read_content(gzip.compress(frame.write_ndjson().encode()), "events.jsonl.gz"),
        cascnet.read(frame.lazy()),
        cascnet.read(pd.read_csv(io.StringIO(CLEAN_CSV))),
        cascnet.read(pd.read_csv(io.StringIO(CLEAN_CSV)).convert_dtypes().set_index("cascade")),
    ]
    assert {cascades.fingerprint for cascades in results} == {read_content(CLEAN_CSV).fingerprint}


@pytest.mark.parametrize("timezone", [None, "Asia/Shanghai"])
def test_naive_and_aware_pandas_timestamps_give_same_times(timezone):
    timestamps = pd.to_datetime(["2024-02-01 18:00", "2024-02-01 18:01"]).tz_localize(timezone)
    frame = pd.DataFrame({"cascade": ["a", "a"], "time": timestamps})
    cascades = cascnet.read(frame, timezone="Asia/Shanghai")
    assert cascades.published.tolist() == [1706781600]
    assert cascades.delay.tolist() == [0, 60]


@pytest.mark.parametrize(
    "timestamp",
    [
        "2024-02-14T10:00:00Z",
        "2024-02-14 10:00:00",
        "2024-02-14T18:00:00.000+08:00",
        "2024-02-14 05:00:00-0500",
        "2024-02-14 10:00:00 UTC",
        "2024/02/14 10:00",
        "14/02/2024 10:00",
        "14.02.2024 10:00:00",
        "2/14/2024 10:00 AM",
        "2/14/24 10:00",
        "14 Feb 2024 10:00",
        "February 14, 2024 10:00:00",
        "Wed Feb 14 10:00:00 +0000 2024",
        "Wed, 14 Feb 2024 10:00:00 GMT",
    ],
)
def test_timestamp_format_is_detected(read_content, timestamp):
    cascades = read_content(f'cascade,time\n1,"{timestamp}"\n1,2024-02-14 10:01\n')
    assert cascades.published.tolist() == [1707904800]
    assert cascades.delay.tolist() == [0, 60]


@pytest.mark.parametrize("date", ["2024-02-14", "14-Feb-2024", "14-02-2024", "02/14/2024"])
def test_date_format_is_detected(read_content, date):
    assert read_content(f"cascade,time\n1,{date}\n").published.tolist() == [1707868800]


def test_ambiguous_dates_require_date_order(read_content):
    content = "cascade,time\n1,01/02/2024\n1,02/02/2024\n"
    with pytest.raises(CascnetError, match=r"line 2.*date_order"):
        read_content(content)
    assert read_content(content, date_order="dmy").delay.tolist() == [0, 86400]


def test_string_ids_are_preserved(read_content):
    ids = ["007", "1.0", "1.10", "12345678901234567891", "7", "NATO"]
    content = "cascade,time\n" + "".join(f"{cascade_id},0\n" for cascade_id in ids)
    assert read_content(content).ids.tolist() == ids


def test_columns_option_overrides_canonical_names(read_content):
    content = "Post ID,when,time\n1,0,99\n1,5,99\n"
    cascades = read_content(content, columns={"cascade": "post_id", "time": "when"})
    assert cascades.delay.tolist() == [0, 5]


def test_relative_times_give_no_timestamps_and_no_coverage_end(read_content):
    cascades = read_content("cascade,time\n1,0\n1,5\n2,0\n")
    assert not cascades.has_timestamps
    assert cascades.coverage.end is None


def test_end_option_is_parsed_in_source_timezone(read_content):
    cascades = read_content(CLEAN_CSV, end="2024-03-01T08:00", timezone="Asia/Shanghai")
    assert cascades.coverage.end == 1709251200


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "is empty"),
        ("cascade,time\n", "contains no events"),
        ("post,time\n1,0\n", "no column 'cascade'. Its header has 'post', 'time'"),
        ("cascade,time,Time\n1,0,0\n", "more than one column 'time'"),
        (
            "title\ncascade,time\n1,0\n\n1,soon\n1,4\n",
            "line 5, column 'time': 'soon' is not a number",
        ),
        ("cascade,time\n1,0\n1,inf\n1,4\n", "'inf' is not a number"),
        ("cascade,time\n1,0\n1,\n", "line 3, column 'time': the value is missing"),
        ("cascade,time\n1,2024-02-01\n1,2024-02-31\n", "line 3.*cannot read '2024-02-31'"),
        ("cascade,time\n1,1706781600000\n", "time_unit"),
        ("cascade;time\n1;0\n1;1,500\n", "may be a decimal or a thousands separator"),
        ("cascade,time\n1.23457E+18,0\n", "was rounded"),
        ("cascade,time,parent_user\n1,0,\n", "no 'user' to refer to"),
        ("cascade,time,followers\n1,0,-1\n", "negative"),
        ("cascade,time\n1,0,surplus\n", "Cannot read"),
        ("cascade,time\n1,0\n".encode("utf-16"), "UTF-8"),
        ("cascade,time\né,0\n".encode("latin-1"), "UTF-8"),
        (b"PAR1 truncated", "Cannot read"),
    ],
)
def test_invalid_table_raises_error_that_names_cause(read_content, content, expected_message):
    with pytest.raises(CascnetError, match=expected_message):
        read_content(content)


def test_ambiguous_local_time_raises_error(read_content):
    with pytest.raises(CascnetError, match="clock change in Europe/Dublin"):
        read_content("cascade,time\n1,2024-10-27 01:30:00\n", timezone="Europe/Dublin")


def test_float_ids_with_precision_loss_raise_error():
    frame = pd.DataFrame({"cascade": 1, "time": [0, 1], "event": [2**60, None]})
    with pytest.raises(CascnetError, match="lost digits"):
        cascnet.read(frame)


@pytest.mark.parametrize("times", [(2019, 2021), (45443.75, 45444), (20240531, 20240601)])
def test_numeric_dates_require_time_unit(read_content, times):
    content = "cascade,time\n1,{}\n1,{}\n".format(*times)
    with pytest.raises(CascnetError, match=r"line 2, column 'time'.*time_unit"):
        read_content(content)
    assert read_content(content, time_unit="s").delay[1] == times[1] - times[0]


def test_carriage_return_is_accepted_as_line_terminator(read_content):
    assert read_content("A title\rcascade,time\r1,0\r\r1,5\r").delay.tolist() == [0, 5]
