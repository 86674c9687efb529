"""Reader for the CED dataset of Weibo posts.

Each post has a JSON file named `NUMBER_POST_USER.json`, and its reposts are in a file of the same
name in another directory. The file stem is the cascade ID.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import polars as pl

from cascnet.data.cascades import Cascades
from cascnet.data.coverage import Coverage
from cascnet.data.readers.formats import CED_POST_DIRECTORY_NAME
from cascnet.data.readers.items import join_item_columns
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.table import read_events
from cascnet.data.readers.text import list_files, read_text
from cascnet.data.timestamps import DAY, HOUR
from cascnet.utils.errors import CascnetError

# Both map a column name to the name of the JSON field.
_REPOST_FIELDS = {"event": "mid", "parent_event": "parent", "user": "uid", "time": "date"}
_ACCOUNT_FIELDS = {
    "followers": "followers",
    "friends": "friends",
    "statuses": "messages",
    "verified": "verified",
}
# Repost dates are in China Standard Time.
_UTC_OFFSET_SECONDS = 8 * HOUR


class _Post(NamedTuple):
    """The rows that an original post adds to the event table and to the item table."""

    root_event: dict[str, Any]
    item: dict[str, Any]


def read_file(path: Path, options: ReadOptions) -> Cascades:
    """Read the posts and reposts under the directory `path`, with post attributes as items."""
    files = list_files(path, [".json"])
    post_files = {file.stem: file for file in files if file.parent.name == CED_POST_DIRECTORY_NAME}
    repost_files = {file.stem: file for file in files if file.parent.name.endswith("-repost")}
    if not post_files or post_files.keys() != repost_files.keys():
        unpaired_id = min(post_files.keys() ^ repost_files.keys(), default="any cascade")
        raise CascnetError(
            f"{path} has no pair of post and repost files for {unpaired_id}. Expected a directory "
            f"that contains {CED_POST_DIRECTORY_NAME}, rumor-repost and non-rumor-repost."
        )

    posts = []
    repost_frames = []
    for cascade_id, post_file in post_files.items():
        with _report_parse_errors(post_file):
            post = _parse_post(cascade_id, _load_json(post_file, options.encoding))
        with _report_parse_errors(repost_files[cascade_id]):
            records = _load_json(repost_files[cascade_id], options.encoding)
            repost_frames.append(_parse_reposts(post.root_event, records))
        posts.append(post)

    reposts = pl.concat(repost_frames)
    timed_reposts = _parse_repost_times(reposts, repost_files)
    root_events = pl.DataFrame([post.root_event for post in posts])
    events = pl.concat([root_events, timed_reposts], how="diagonal_relaxed")
    cascades = read_events(events, ReadOptions())
    repairs = cascades.repairs | {"undated_event": len(reposts) - len(timed_reposts)}
    cascades = replace(cascades, coverage=Coverage(), time_unit=None, repairs=repairs)
    item_table = pl.DataFrame([post.item for post in posts], infer_schema_length=None, strict=False)
    return join_item_columns(cascades, item_table, ReadOptions())


def _load_json(path: Path, encoding: str | None) -> Any:
    return orjson.loads(read_text(path, encoding))


@contextmanager
def _report_parse_errors(path: Path) -> Iterator[None]:
    """Convert the errors that an unexpected JSON structure causes to a `CascnetError`."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, pl.exceptions.PolarsError) as error:
        raise CascnetError(f"Cannot parse {path} in the CED format: {error!r}.") from None


def _parse_post(cascade_id: str, record: dict[str, Any]) -> _Post:
    """Parse an original post. Its comment and like counts are outcomes, so they are excluded."""
    _, event_id, user_id = cascade_id.split("_")
    raw_time = record["time"]
    if isinstance(raw_time, str) and not raw_time.isdigit():
        timestamp = datetime.strptime(raw_time, "%a %b %d %H:%M:%S %z %Y").timestamp()
    else:
        timestamp = float(raw_time)

    account = record["user"] if isinstance(record.get("user"), dict) else {}
    created_at = account.get("time")
    item = {column: account.get(field) for column, field in _ACCOUNT_FIELDS.items()} | {
        "cascade": cascade_id,
        "has_url": record.get("has_url"),
        "pictures": record.get("pics"),
        "length": len(record.get("text") or ""),
        "account_age_days": (timestamp - created_at) / DAY if created_at else None,
    }
    root_event = {"cascade": cascade_id, "event": event_id, "user": user_id, "time": timestamp}
    return _Post(root_event, item)


def _parse_reposts(root_event: dict[str, Any], records: list[dict[str, Any]]) -> pl.DataFrame:
    """Return the reposts as string columns. An empty parent refers to the root."""
    columns = {
        column: [str(record[field]) for record in records]
        for column, field in _REPOST_FIELDS.items()
    }
    columns["parent_event"] = [parent or root_event["event"] for parent in columns["parent_event"]]
    columns["cascade"] = [root_event["cascade"]] * len(records)
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))


def _parse_repost_times(reposts: pl.DataFrame, repost_files: dict[str, Path]) -> pl.DataFrame:
    """Convert `time` to Unix seconds, and drop the reposts whose date has no year."""
    lacks_year = pl.col("time").str.contains(r"^\d\d?月")
    local_time = pl.col("time").str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False)
    invalid_reposts = reposts.filter(local_time.is_null() & ~lacks_year.fill_null(False))
    if not invalid_reposts.is_empty():
        repost = invalid_reposts.row(0, named=True)
        raise CascnetError(
            f"{repost_files[repost['cascade']]}: cannot parse the date {repost['time']!r}."
        )
    return reposts.filter(~lacks_year).with_columns(local_time.dt.epoch("s") - _UTC_OFFSET_SECONDS)
