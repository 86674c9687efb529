from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascnet.data.timestamps import format_duration, parse_duration, parse_timestamp


@pytest.mark.parametrize(
    "value", [5400, "5400", "90min", "90m", "1.5H", "1h 30m", "1.5 hours", timedelta(hours=1.5)]
)
def test_parse_duration_accepts_equivalent_formats(value):
    assert parse_duration(value) == 5400


@pytest.mark.parametrize("value", ["", "h", "-1h", "1 fortnight", "0s", "nan", "inf", True])
def test_parse_duration_rejects_invalid_values(value):
    with pytest.raises(ValueError):
        parse_duration(value)


@given(st.integers(1, 10**12))
def test_parse_duration_inverts_format_duration(milliseconds):
    assert parse_duration(format_duration(milliseconds / 1000)) == milliseconds / 1000


def test_parse_timestamp_applies_time_zone_only_without_utc_offset():
    assert parse_timestamp("1970-01-02T08:00", "Asia/Shanghai") == 86400
    assert parse_timestamp("1970-01-02T00:00Z", "Asia/Shanghai") == 86400
