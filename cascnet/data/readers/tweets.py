"""Reader for dumps of the Twitter/X API, v1.1 or v2, as JSON Lines or JSON arrays."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from cascnet.data.cascades import Cascades
from cascnet.data.coverage import infer_start
from cascnet.data.readers.formats import TABLE_SUFFIXES
from cascnet.data.readers.items import join_item_columns
from cascnet.data.readers.json_records import iterate_records
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.table import load_event_table, read_events
from cascnet.data.readers.text import list_files
from cascnet.data.readers.tweet_records import Tweet, extract_tweets
from cascnet.data.timestamps import DAY
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import log

_ISO_TIME_FORMAT = "%+"
_V1_TIME_FORMAT = "%a %b %d %H:%M:%S %z %Y"

_TIME_COLUMNS = ("time", "account_created_at", "recorded_at")
_STRING_COLUMNS = ("event", "retweeted_id", "replied_to_id", "user", "text", *_TIME_COLUMNS)
_TWEET_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(Tweet._fields, pl.Int64),
    **dict.fromkeys(_STRING_COLUMNS, pl.String),
    **dict.fromkeys(("verified", "is_embedded"), pl.Boolean),
}
_NON_ITEM_COLUMNS = (
    "event",
    "parent_event",
    "retweeted_id",
    "replied_to_id",
    "account_created_at",
    "recorded_at",
    "is_embedded",
)


class TweetTables(NamedTuple):
    """The event table of a dump, and its item table, which has one row per original tweet."""

    events: pl.DataFrame
    items: pl.DataFrame


def read_tweets(file: str | os.PathLike[str]) -> TweetTables:
    """Return the event table and the item table of a dump.

    A cascade consists of a tweet and its retweets. The API does not report from whom a user
    retweeted, so there are no parents. Retweets of a tweet that is absent from the dump are
    dropped. If replies outnumber retweets, a cascade is a thread instead, and has parents.

    The account counts of a tweet are those of its earliest copy. `favorites` and `popularity` are
    the maxima over its copies.
    """
    repairs: Counter[str] = Counter()
    tweets = _load_tweets(Path(file), encoding=None, repairs=repairs)
    return _build_tables(tweets, repairs)


def read_file(path: Path, options: ReadOptions) -> Cascades:
    """Read a dump or a directory of dumps as cascades, by the rules of `read_tweets`."""
    repairs: Counter[str] = Counter()
    tweets = _load_tweets(path, options.encoding, repairs)
    event_table, item_table = _build_tables(tweets, repairs)
    if "parent_event" not in event_table:
        # A null `cascade` identifies the root, even if a retweet has the same timestamp.
        is_retweet = pl.col("cascade") != pl.col("event")
        event_table = event_table.with_columns(pl.when(is_retweet).then("cascade"))
    cascades = read_events(event_table, ReadOptions())

    recorded_times = tweets.filter(~pl.col("is_embedded"))["time"]
    first_recorded_microseconds: Any = recorded_times.dt.epoch("us").min()
    coverage_start = infer_start(cascades, first_recorded_microseconds / 1e6)
    cascades = replace(
        cascades,
        coverage=replace(cascades.coverage, start=coverage_start),
        repairs=cascades.repairs | {name: count for name, count in repairs.items() if count},
    )
    if options.items is not None or item_table.is_empty():
        return cascades
    return join_item_columns(cascades, item_table, options)


def _load_tweets(path: Path, encoding: str | None, repairs: Counter[str]) -> pl.DataFrame:
    """Return one row per distinct tweet, whether recorded or only embedded."""
    copies: list[Tweet] = []
    for file in list_files(path, TABLE_SUFFIXES):
        for location, record in iterate_records(file, encoding, repairs):
            try:
                copies += extract_tweets(record)
            except KeyError as error:
                raise CascnetError(f"{location}: a tweet has no field {error}.") from None
            except (TypeError, AttributeError) as error:
                raise CascnetError(f"{location}: {error}.") from None
    try:
        frame = pl.DataFrame(copies, schema=_TWEET_SCHEMA, orient="row")
        frame = frame.with_columns(map(_parse_time_column, _TIME_COLUMNS))
    except (pl.exceptions.PolarsError, TypeError) as error:
        raise CascnetError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None

    tweets = (
        frame.with_columns(
            pl.col("favorites", "popularity").max().over("event"),
            pl.col("is_embedded").all().over("event"),
        )
        .sort("recorded_at", "followers", "event", nulls_last=True)
        .unique("event", keep="first", maintain_order=True)
    )
    if tweets["is_embedded"].all():
        raise CascnetError(f"{path} contains no tweets.")
    return tweets


def _build_tables(tweets: pl.DataFrame, repairs: Counter[str]) -> TweetTables:
    """Group `tweets` into cascades, and count the dropped retweets in `repairs`."""
    is_recorded = ~pl.col("is_embedded")
    replies_within_dump = pl.col("replied_to_id").is_in(pl.col("event").implode())
    reply_count = len(tweets.filter(is_recorded & replies_within_dump))
    is_threaded = reply_count > tweets["retweeted_id"].count()
    parent_id = pl.col("retweeted_id")
    if is_threaded:
        parent_id = pl.coalesce(parent_id, "replied_to_id")
    # A tweet that is only quoted, or is attached for context, starts no cascade.
    tweets = tweets.filter(is_recorded | pl.col("event").is_in(parent_id.implode()))

    event_columns = ["cascade", "time", "user", "event", "followers"]
    if is_threaded:
        log.info("The dump has more replies than retweets, so its cascades are threads.")
        tweets = tweets.with_columns(parent_event=parent_id)
        links, _ = load_event_table(tweets.select("event", "parent_event", "time"), ReadOptions())
        tweets = tweets.with_columns(cascade=links["cascade"].cast(pl.String))
        event_columns.append("parent_event")
    else:
        tweets = tweets.with_columns(cascade=pl.coalesce("retweeted_id", "event"))

    account_age = pl.col("time") - pl.col("account_created_at")
    roots = tweets.filter(pl.col("event") == pl.col("cascade"))
    roots = roots.with_columns(account_age_days=account_age.dt.total_seconds() / DAY)
    events = tweets if is_threaded else tweets.join(roots, on="cascade", how="semi")
    if events.is_empty():
        raise CascnetError(
            "The dump contains no original tweets. With API v2, request the expansion "
            "referenced_tweets.id."
        )
    repairs["absent_original"] = len(tweets) - len(events)
    return TweetTables(
        events=events.sort("time", "event").select(event_columns),
        items=roots.select("cascade", pl.exclude("cascade", *_NON_ITEM_COLUMNS)),
    )


def _parse_time_column(name: str) -> pl.Expr:
    """Return an expression that parses each value of a column in the ISO or the v1.1 format."""
    column = pl.col(name)
    is_iso = column.str.contains(r"^\d")
    return pl.coalesce(
        pl.when(has_format)
        .then(column)
        .str.to_datetime(format_string, time_zone="UTC", time_unit="us")
        for has_format, format_string in ((is_iso, _ISO_TIME_FORMAT), (~is_iso, _V1_TIME_FORMAT))
    )
