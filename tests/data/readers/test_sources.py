"""Tests of compressed files, multiple files, nested fields, frames and platform exports."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cascnet
from cascnet import CascnetError
from cascnet.data.ids import decode_ids

EXPORTS_DIRECTORY = Path(__file__).parent / "exports"
EVENTS_CSV = "cascade,time,user\na,0,x\na,5,y\nb,0,y\n"
START_TIME = 1_700_000_000


def get_sizes(cascades):
    """Return the event count of each cascade by ID."""
    return dict(zip(cascades.ids.tolist(), cascades.lengths.tolist(), strict=True))


def write_json_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def create_reddit_comment(comment_id, parent_id, delay, post_id="p"):
    return {
        "id": comment_id,
        "link_id": f"t3_{post_id}",
        "parent_id": parent_id,
        "author": comment_id.upper(),
        "created_utc": START_TIME + delay,
    }


def create_reddit_post(post_id, delay):
    return {"id": post_id, "author": "op", "created_utc": START_TIME + delay, "title": "A title"}


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_utf16_file_is_read_unless_truncated(tmp_path, suffix, codec):
    path = tmp_path / f"a.csv.{suffix}"
    path.write_bytes(codec.compress(EVENTS_CSV.encode("utf-16")))
    assert get_sizes(cascnet.read(path, encoding="utf-16")) == {"a": 2, "b": 1}
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(CascnetError, match="Cannot read"):
        cascnet.read(path, encoding="utf-16")


def test_decompressed_size_above_limit_raises_error(tmp_path, monkeypatch):
    monkeypatch.setattr("cascnet.data.readers.text.MIN_SIZE_LIMIT_BYTES", 2**20)
    path = tmp_path / "a.csv.gz"
    path.write_bytes(gzip.compress((EVENTS_CSV + "a,5,y\n" * 10**6).encode()))
    with pytest.raises(CascnetError, match="expands to more than 1 MiB"):
        cascnet.read(path)


def test_directory_and_glob_concatenate_files_and_errors_name_file(tmp_path):
    (tmp_path / "1.csv").write_text(EVENTS_CSV)
    (tmp_path / "2.csv").write_text("Time;Cascade\n7;a\n0;c\n")
    (tmp_path / "_SUCCESS").touch()
    for source in (tmp_path, tmp_path / "*.csv"):
        assert get_sizes(cascnet.read(source)) == {"a": 3, "b": 1, "c": 1}
    (tmp_path / "2.csv").write_text("cascade,time\na,7\nc,soon\n")
    with pytest.raises(CascnetError, match=r"2\.csv, line 3"):
        cascnet.read(tmp_path)


def test_files_without_cascade_column_are_one_cascade_each(tmp_path):
    (tmp_path / "first.csv").write_text("time\n0\n4\n")
    (tmp_path / "second.csv").write_text("time\n0\n1\n2\n")
    assert get_sizes(cascnet.read(tmp_path)) == {"first": 2, "second": 3}


def test_unmapped_cascade_column_raises_error():
    frame = pl.DataFrame({"post": ["a", "b"], "time": [START_TIME, START_TIME + 5]})
    with pytest.raises(CascnetError, match=r"no column 'cascade'.*'post'"):
        cascnet.read(frame)


def test_count_column_selects_count_table():
    frame = pl.DataFrame({"cascade": [1, 1], "time": [30, 60], "Count": [180, 7]})
    assert cascnet.read(frame).event_counts.tolist() == [188]


def test_unclosed_quote_in_tsv_does_not_merge_rows(tmp_path):
    rows = ["cascade\ttime\ttext", 'a\t0\t"Wait', "a\t1\tplain", '"b"\t0\tshe said "no"']
    path = tmp_path / "a.tsv"
    path.write_text("\n".join(rows))
    assert get_sizes(cascnet.read(path)) == {"a": 2, "b": 1}
    path.write_text('cascade\ttime\ttext\na\t0\t"two\nlines"\na\t1\tplain\n')
    assert get_sizes(cascnet.read(path)) == {"a": 2}


def test_frames_are_accepted_as_side_tables():
    events = pl.read_csv(EVENTS_CSV.encode())
    cascades = cascnet.read(
        events,
        items=pd.DataFrame({"cascade": ["b", "a"], "friends": [7, 3]}),
        vectors=pd.DataFrame({"cascade": ["a", "b"], "vector": [np.ones(2), np.zeros(2)]}),
        graph=pl.DataFrame({"follower": ["y"], "followee": ["x"]}),
    )
    assert cascades.items.tolist() == [[3], [7]]
    assert cascades.vectors.tolist() == [[1, 1], [0, 0]]
    assert len(cascades.graph.followers) == 1


def test_struct_fields_are_named_with_dots():
    frame = pl.DataFrame({"post": [{"id": 1}, {"id": 1}], "time": [0, 3]})
    assert get_sizes(cascnet.read(frame, columns={"cascade": "post.id"})) == {1: 2}


def test_reddit_comments_take_roots_from_submissions(tmp_path):
    comments = [
        create_reddit_comment("a", "t3_p", 0),
        create_reddit_comment("b", "t1_a", 4000),
        create_reddit_comment("c", "t3_r", 900, post_id="r"),
    ]
    posts = [create_reddit_post("p", 0), create_reddit_post("q", 50), create_reddit_post("r", 300)]
    comment_path = write_json_lines(tmp_path / "comments.jsonl", comments)
    post_path = write_json_lines(tmp_path / "posts.jsonl", posts)
    for cascades in (cascnet.read(comment_path, items=post_path), cascnet.read(tmp_path)):
        assert get_sizes(cascades) == {"t3_p": 3, "t3_q": 1, "t3_r": 2}
        assert cascades.delay.tolist() == [0, 0, 4000, 0, 0, 600]
        assert cascades.parent.tolist() == [-1, 0, 1, -1, -1, 0]
        assert decode_ids(cascades.user, cascades.text_users)[:3] == ["op", "A", "B"]
        assert cascades.has_root.all()


def test_comments_without_posts_are_reported_and_excluded(messages):
    path = EXPORTS_DIRECTORY / "pushshift_prefixes.jsonl"
    cascades = cascnet.read(path)
    assert "3 cascades have no row for their root" in messages.text
    assert not cascnet.read(cascnet.to_frame(cascades)).has_root.any()
    with pytest.raises(CascnetError, match="missing_root=first_event"):
        cascnet.Task(horizon="2h").select(cascades)
    predictions = cascnet.load("cascnet-base").predict(cascades)
    distinct_rows = predictions.select("status", "predicted_growth").unique().rows()
    assert distinct_rows == [("root_missing", None)]
    selection = cascnet.Task(horizon="2h").select(cascnet.read(path, missing_root="first_event"))
    assert len(selection.cascade_indices) == 3


def test_root_row_is_not_added_twice():
    frame = pl.DataFrame(
        {"cascade": [1, 1], "time": [START_TIME + 0.4, START_TIME + 9], "published_at": START_TIME}
    )
    assert get_sizes(cascnet.read(frame)) == {1: 2}


def test_root_marker_is_not_treated_as_missing_parent():
    columns = {"event": ["a", "b", "c"], "parent_event": ["ROOT", "a", "ROOT"], "time": [0, 1, 0]}
    for frame in (pl.DataFrame(columns), pl.DataFrame(columns | {"cascade": ["a", "a", "c"]})):
        cascades = cascnet.read(frame)
        assert get_sizes(cascades) == {"a": 2, "c": 1}
        assert cascades.has_root.all()


def test_jetstream_gives_posts_with_replies_and_reposts(tmp_path):
    uri = "at://did:a/app.bsky.feed.post/1"

    def create_commit(user, collection, second, **fields):
        record = {"createdAt": f"2024-05-31T18:00:{second:02}Z", **fields}
        return {"did": user, "commit": {"collection": collection, "rkey": "1", "record": record}}

    reply = {"root": {"uri": uri}, "parent": {"uri": uri}}
    records = [
        create_commit("did:a", "app.bsky.feed.post", 0),
        create_commit("did:b", "app.bsky.feed.like", 1, subject={"uri": uri}),
        create_commit("did:b", "app.bsky.graph.follow", 2, subject="did:a"),
        create_commit("did:c", "app.bsky.feed.repost", 3, subject={"uri": uri}),
        create_commit("did:d", "app.bsky.feed.post", 4, reply=reply),
        {"did": "did:e", "kind": "identity"},
    ]
    cascades = cascnet.read(write_json_lines(tmp_path / "stream.jsonl", records))
    assert cascades.ids.tolist() == [uri]
    assert cascades.delay.tolist() == [0, 3, 4]
    assert cascades.repairs["other_record"] == 3


def test_casflow_directory_gives_its_split_and_labels(tmp_path):
    for index, split_name in enumerate(("train", "val", "test")):
        line = f"{index}\t7:0\t7,8:20\t7,8,9:3500\t{10 + index}\n"
        (tmp_path / f"{split_name}.txt").write_text(line)
    cascades = cascnet.read(tmp_path)
    examples = cascnet.Task("1h", "24h").select(cascades).examples
    assert cascades.split_index.tolist() == [0, 1, 2]
    assert examples.growth.tolist() == [10, 11, 12]
    assert examples.observed.parent.tolist() == [-1, 0, 1] * 3
    with pytest.raises(CascnetError, match="event times up to 1h"):
        cascnet.Task("2h", "24h").select(cascades)

    cascades = cascnet.read(tmp_path, follow_up="24h")
    examples = cascnet.Task("30min", "24h").select(cascades).examples
    assert examples.growth.tolist() == [11, 12, 13]


def test_option_for_other_format_raises_error():
    with pytest.raises(CascnetError, match="`columns` applies to the format table"):
        cascnet.read(EXPORTS_DIRECTORY / "casflow_train.txt", columns={"cascade": "id"})


def test_tweet_stream_starts_at_first_recorded_tweet(tmp_path):
    def create_tweet(tweet_id, day_and_time, **fields):
        return {
            "id": tweet_id,
            "author_id": "1",
            "text": "a",
            "created_at": f"2024-05-{day_and_time}Z",
            **fields,
        }

    def create_reference(reference_type, tweet_id):
        return {"referenced_tweets": [{"type": reference_type, "id": tweet_id}]}

    page = {
        "data": [
            create_tweet("2", "30T10:00:00", **create_reference("retweeted", "1")),
            create_tweet(
                "3", "30T10:05:00", note_tweet={"text": "long"}, **create_reference("quoted", "9")
            ),
            create_tweet("4", "30T10:06:00", **create_reference("retweeted", "3")),
            create_tweet("5", "31T20:00:00"),
        ],
        "includes": {
            "tweets": [create_tweet("1", "20T10:00:00"), create_tweet("9", "01T10:00:00")]
        },
    }
    cascades = cascnet.read(write_json_lines(tmp_path / "stream.jsonl", [page]))
    assert get_sizes(cascades) == {"1": 2, "3": 2, "5": 1}
    assert cascades.text.tolist() == ["a", "long", "a"]
    assert cascnet.Task().select(cascades).examples.observed.ids.tolist() == ["3"]
    assert cascnet.load("cascnet-base").predict(cascades)["status"][0] == "published_before_data"
