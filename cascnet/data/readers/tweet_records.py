"""Extraction of tweets from the records of the Twitter/X API, v1.1 or v2."""

from collections.abc import Iterator
from typing import Any, NamedTuple

type JsonObject = dict[str, Any]

_NOTICE_KEYS = {
    "delete",
    "limit",
    "scrub_geo",
    "status_withheld",
    "user_withheld",
    "errors",
    "meta",
}
_V2_KEYS = {
    "author_id",
    "conversation_id",
    "edit_history_post_ids",
    "edit_history_tweet_ids",
    "public_metrics",
    "referenced_posts",
    "referenced_tweets",
}


class Tweet(NamedTuple):
    """One copy of a tweet. The field names are also column names of the event and item tables.

    Attributes:
        event: The tweet ID.
        retweeted_id: The ID of the tweet that it retweets.
        replied_to_id: The ID of the tweet that it replies to.
        account_created_at: The creation time of the author's account.
        popularity: The retweet count.
        recorded_at: The time of the tweet whose record contains this copy.
        is_embedded: Whether this copy is only attached to another tweet.
    """

    event: str
    retweeted_id: str | None
    replied_to_id: str | None
    user: str | None
    time: str
    account_created_at: str | None
    text: str | None
    hashtags: int
    mentions: int
    urls: int
    favorites: int | None
    popularity: int | None
    followers: int | None
    friends: int | None
    listed: int | None
    statuses: int | None
    verified: bool | None
    recorded_at: str
    is_embedded: bool


def is_notice(record: JsonObject) -> bool:
    """Return whether `record` reports a deletion, a rate limit, an error or an empty page."""
    return record.keys() <= _NOTICE_KEYS


def is_tweet_record(record: JsonObject) -> bool:
    """Return whether `record` has the structure of a tweet or of a page of tweets."""
    for page_key in ("statuses", "data"):
        page = record.get(page_key)
        if isinstance(page, list | dict):
            first_entry = page[0] if page and isinstance(page, list) else page
            return isinstance(first_entry, dict) and is_tweet_record(first_entry)

    has_text = "text" in record or "full_text" in record
    if "cascade" in record or not has_text:
        return False
    if isinstance(record.get("user"), dict):
        return "id_str" in record or "followers_count" in record["user"]
    has_tweet_id = isinstance(record.get("id"), str) and record["id"].isdigit()
    has_author = isinstance(record.get("author"), dict)
    return has_tweet_id and (has_author or not _V2_KEYS.isdisjoint(record))


def extract_tweets(record: JsonObject) -> Iterator[Tweet]:
    """Yield the tweets in `record`, including the embedded copies of referenced tweets."""
    if "statuses" in record:  # A v1.1 search page.
        for status in record["statuses"]:
            yield from extract_tweets(status)
    elif "data" in record:
        yield from _extract_v2_page(record)
    elif "user" in record:  # A v1.1 tweet.
        yield _parse_v1_tweet(record, record["created_at"], is_embedded=False)
        if original := record.get("retweeted_status"):
            yield _parse_v1_tweet(original, record["created_at"], is_embedded=True)
    elif "id" in record:  # A v2 tweet with its expansions inlined.
        yield _parse_v2_tweet(record, record.get("author", {}), is_embedded=False)
        for reference in _get_references(record):
            if "created_at" in reference:
                yield _parse_v2_tweet(reference, reference.get("author", {}), is_embedded=True)


def _extract_v2_page(page: JsonObject) -> Iterator[Tweet]:
    includes = page.get("includes", {})
    authors = {user["id"]: user for user in includes.get("users", [])}
    tweets = page["data"] if isinstance(page["data"], list) else [page["data"]]
    for tweet in tweets:
        yield _parse_v2_tweet(tweet, authors.get(tweet.get("author_id"), {}), is_embedded=False)
    for tweet in _get_field(includes, "tweets", "posts") or ():
        yield _parse_v2_tweet(tweet, authors.get(tweet.get("author_id"), {}), is_embedded=True)


def _parse_v1_tweet(tweet: JsonObject, recorded_at: str, *, is_embedded: bool) -> Tweet:
    author = tweet["user"]
    content = tweet.get("extended_tweet") or tweet
    entities = content.get("entities") or {}
    original = tweet.get("retweeted_status")
    replied_to_id = _get_field(tweet, "in_reply_to_status_id_str", "in_reply_to_status_id")
    return Tweet(
        event=_get_id(tweet),
        retweeted_id=_get_id(original) if original else None,
        replied_to_id=str(replied_to_id) if replied_to_id else None,
        user=_get_id(author),
        time=tweet["created_at"],
        account_created_at=author.get("created_at"),
        text=_get_field(content, "full_text", "text"),
        hashtags=len(entities.get("hashtags") or ()),
        mentions=len(entities.get("user_mentions") or ()),
        urls=len(entities.get("urls") or ()),
        favorites=tweet.get("favorite_count"),
        popularity=tweet.get("retweet_count"),
        followers=author.get("followers_count"),
        friends=author.get("friends_count"),
        listed=author.get("listed_count"),
        statuses=author.get("statuses_count"),
        verified=author.get("verified"),
        recorded_at=recorded_at,
        is_embedded=is_embedded,
    )


def _parse_v2_tweet(tweet: JsonObject, author: JsonObject, *, is_embedded: bool) -> Tweet:
    referenced_ids = {reference["type"]: _get_id(reference) for reference in _get_references(tweet)}
    content = _get_field(tweet, "note_tweet", "note_post") or tweet
    entities = content.get("entities") or tweet.get("entities") or {}
    tweet_metrics = tweet.get("public_metrics") or {}
    author_metrics = author.get("public_metrics") or {}
    return Tweet(
        event=_get_id(tweet),
        retweeted_id=_get_field(referenced_ids, "retweeted", "reposted"),
        replied_to_id=referenced_ids.get("replied_to"),
        user=tweet.get("author_id"),
        time=tweet["created_at"],
        account_created_at=author.get("created_at"),
        text=content.get("text"),
        hashtags=len(entities.get("hashtags") or ()),
        mentions=len(entities.get("mentions") or ()),
        urls=len(entities.get("urls") or ()),
        favorites=tweet_metrics.get("like_count"),
        popularity=_get_field(tweet_metrics, "retweet_count", "repost_count"),
        followers=author_metrics.get("followers_count"),
        friends=author_metrics.get("following_count"),
        listed=author_metrics.get("listed_count"),
        statuses=_get_field(author_metrics, "tweet_count", "post_count"),
        verified=author.get("verified"),
        recorded_at=tweet["created_at"],
        is_embedded=is_embedded,
    )


def _get_references(tweet: JsonObject) -> list[JsonObject]:
    return _get_field(tweet, "referenced_tweets", "referenced_posts") or []


def _get_field(record: JsonObject, key: str, fallback_key: str) -> Any:
    """Return the value of `key`, or that of `fallback_key` if it is absent or null."""
    value = record.get(key)
    return record.get(fallback_key) if value is None else value


def _get_id(record: JsonObject) -> str:
    """Return `id_str` if present, because `id` is rounded in dumps processed by JavaScript."""
    return record.get("id_str") or str(record["id"])
