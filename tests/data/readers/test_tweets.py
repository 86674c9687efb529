"""Tests of the reader for dumps of the Twitter/X API."""

import json

import pytest

import cascnet
from cascnet import CascnetError

ORIGINAL_ID = "1050118621198921728"
RETWEET_ID = "1050118621198921999"


def create_v1_tweet(tweet_id, delay_seconds, follower_count, **extra_fields):
    return {
        "id": float(tweet_id),
        "id_str": tweet_id,
        "created_at": f"Wed Oct 10 20:19:{delay_seconds:02} +0000 2018",
        "text": "Hello #R @you",
        "entities": {"hashtags": [{}], "user_mentions": [{}], "urls": []},
        "user": {
            "id": 7 + delay_seconds,
            "created_at": "Mon Oct 08 20:19:00 +0000 2018",
            "followers_count": follower_count,
            "friends_count": 3,
            "listed_count": 1,
            "statuses_count": 9,
            "verified": False,
        },
        **extra_fields,
    }


def create_v2_tweet(tweet_id, delay_seconds, **extra_fields):
    return {
        "id": tweet_id,
        "author_id": str(7 + delay_seconds),
        "created_at": f"2018-10-10T20:19:{delay_seconds:02}.000Z",
        "text": "Hello #R @you",
        "entities": {"hashtags": [{}], "mentions": [{}]},
        **extra_fields,
    }


def create_v2_user(user_id, follower_count):
    return {
        "id": user_id,
        "created_at": "2018-10-08T20:19:00.000Z",
        "verified": False,
        "public_metrics": {
            "followers_count": follower_count,
            "following_count": 3,
            "listed_count": 1,
            "tweet_count": 9,
        },
    }


def write_dump(directory, records):
    path = directory / "dump.jsonl"
    path.write_text("\n\n".join(map(json.dumps, records)))
    return path


V1_EMBEDDED_ORIGINAL = create_v1_tweet(ORIGINAL_ID, 0, 999, favorite_count=4, retweet_count=1)
V2_ORIGINAL = create_v2_tweet(ORIGINAL_ID, 0, public_metrics={"like_count": 4, "retweet_count": 1})
V2_AUTHOR = create_v2_user("7", follower_count=100)
V2_RETWEETER = create_v2_user("37", follower_count=5)
V2_REFERENCE = {"type": "retweeted", "id": ORIGINAL_ID}
RECORDS_BY_VERSION = {
    "v1.1": [
        create_v1_tweet(RETWEET_ID, 30, 5, retweeted_status=V1_EMBEDDED_ORIGINAL),
        {"limit": {"track": 5}},
        create_v1_tweet(ORIGINAL_ID, 0, 100, favorite_count=0, retweet_count=0),
    ],
    "v2": [
        {
            "data": [create_v2_tweet(RETWEET_ID, 30, referenced_tweets=[V2_REFERENCE])],
            "includes": {"tweets": [V2_ORIGINAL], "users": [V2_AUTHOR, V2_RETWEETER]},
        }
    ],
    "v2, flattened": [
        create_v2_tweet(
            RETWEET_ID,
            30,
            author=V2_RETWEETER,
            referenced_tweets=[V2_REFERENCE | V2_ORIGINAL | {"author": V2_AUTHOR}],
        )
    ],
}


@pytest.mark.parametrize("version", RECORDS_BY_VERSION)
def test_api_versions_produce_same_events_and_items(tmp_path, version):
    path = write_dump(tmp_path, RECORDS_BY_VERSION[version] * 2)
    cascades = cascnet.read(path)
    assert cascades.ids.tolist() == [ORIGINAL_ID]
    assert cascades.delay.tolist() == [0, 30]
    assert cascades.user.tolist() == [7, 37]
    assert cascades.followers.tolist() == [100, 5]
    assert "parents" not in cascades.provides
    assert dict(zip(cascades.item_names, cascades.items[0], strict=True)) == {
        "account_age_days": 2,
        "followers": 100,
        "friends": 3,
        "listed": 1,
        "statuses": 9,
        "verified": 0,
        "hashtags": 1,
        "mentions": 1,
        "urls": 0,
    }

    _, item_table = cascnet.read_tweets(path)
    assert item_table.select("favorites", "popularity").row(0) == (4, 1)
    assert "favorites" in cascnet.read(path, item_columns=["favorites"]).item_names


def test_truncated_last_line_is_dropped(tmp_path):
    path = write_dump(tmp_path, RECORDS_BY_VERSION["v1.1"])
    path.write_text(path.read_text()[:-20])
    assert cascnet.read(path).repairs["truncated_line"] == 1


def test_malformed_line_error_reports_line_number(tmp_path):
    path = write_dump(tmp_path, RECORDS_BY_VERSION["v1.1"])
    lines = path.read_text().splitlines()
    lines[2] = lines[2][:-20]
    path.write_text("\n".join(lines))
    with pytest.raises(CascnetError, match="line 3"):
        cascnet.read(path)
