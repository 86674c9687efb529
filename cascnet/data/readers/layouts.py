"""Column layouts of the platform exports that are read without the option `columns`."""

import polars as pl

from cascnet.data.readers.schema import Layout

_REDDIT_EXPRESSIONS = {
    "time": pl.col("created_utc"),
    "user": pl.col("author"),
    "event": pl.col("id"),
}
_REDDIT_SUBMISSION_ID = pl.format("t3_{}", "id")

# Comments, alone or mixed with submissions, from Pushshift, Arctic Shift or PRAW.
_REDDIT_COMMENT_LAYOUT = Layout(
    signature=("link_id", "created_utc"),
    expressions={
        **_REDDIT_EXPRESSIONS,
        "cascade": pl.coalesce(pl.col("link_id").cast(pl.String), _REDDIT_SUBMISSION_ID),
        "parent_event": pl.col("parent_id"),
    },
)

_REDDIT_SUBMISSION_LAYOUT = Layout(
    signature=("id", "created_utc", "title"),
    expressions={**_REDDIT_EXPRESSIONS, "cascade": _REDDIT_SUBMISSION_ID},
)

_JETSTREAM_URI = pl.format("at://{}/{}/{}", "did", "commit.collection", "commit.rkey")
_JETSTREAM_SUBJECT_URI = pl.col("commit.record.subject.uri")
_JETSTREAM_TIME = pl.col("commit.record.created_at")
_JETSTREAM_IS_POST_OR_REPOST = pl.col("commit.collection").str.contains(r"\.feed\.(re)?post$")

# Bluesky's Jetstream. Posts, replies and reposts are events; likes, follows and deletions are not.
_JETSTREAM_LAYOUT = Layout(
    signature=("did", "commit.record.created_at"),
    expressions={
        "cascade": pl.coalesce(
            _JETSTREAM_SUBJECT_URI, "commit.record.reply.root.uri", _JETSTREAM_URI
        ),
        "time": _JETSTREAM_TIME,
        "user": pl.col("did"),
        "event": _JETSTREAM_URI,
        "parent_event": pl.coalesce(_JETSTREAM_SUBJECT_URI, "commit.record.reply.parent.uri"),
    },
    row_filter=_JETSTREAM_TIME.is_not_null() & _JETSTREAM_IS_POST_OR_REPOST.fill_null(True),
)

# EasyTPP stores one record per sequence, with a list of event times.
_EASYTPP_LAYOUT = Layout(
    signature=("seq_idx", "time_since_start"),
    expressions={"cascade": pl.col("seq_idx"), "time": pl.col("time_since_start")},
)


def _create_bluesky_post_layout(prefix: str) -> Layout:
    """Create the layout of posts from Bluesky's API whose field names start with `prefix`."""
    uri = pl.col(f"{prefix}uri")
    return Layout(
        signature=(f"{prefix}uri", f"{prefix}author.did", f"{prefix}record.created_at"),
        expressions={
            "cascade": pl.coalesce(f"{prefix}record.reply.root.uri", uri),
            "time": pl.col(f"{prefix}record.created_at"),
            "user": pl.col(f"{prefix}author.did"),
            "event": uri,
            "parent_event": pl.col(f"{prefix}record.reply.parent.uri"),
        },
    )


# The first layout whose signature matches the header is used.
EVENT_LAYOUTS = (
    _REDDIT_COMMENT_LAYOUT,
    _REDDIT_SUBMISSION_LAYOUT,
    _JETSTREAM_LAYOUT,
    _create_bluesky_post_layout(prefix=""),  # Search results.
    _create_bluesky_post_layout(prefix="post."),  # Feed items.
    _EASYTPP_LAYOUT,
)
