"""Reader for the propagation trees of Twitter15 and Twitter16.

Each source tweet has a file that is named after its ID. Each line is an edge such as
`['user', 'tweet', '0.0']->['user', 'tweet', '1.5']`, with delays in minutes.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from cascnet.data.cascades import Cascades
from cascnet.data.ids import NO_ID
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.raw_ids import sort_cascade_ids
from cascnet.data.readers.text import list_files, read_text
from cascnet.data.readers.values import collect_hashed_ids, compute_string_keys
from cascnet.data.timestamps import MAX_TIMESTAMP_SECONDS
from cascnet.data.trees import assemble_cascades
from cascnet.utils.errors import CascnetError

_EDGE_PATTERN = (
    r"^\s*\[(?<parent>[^\]]*)\]\s*->\s*"
    r"\[(?<event>'(?<user>[^']*)', *'[^']*', *'(?<minutes>[^']*)')\]\s*$"
)
# The high bits of a Snowflake ID are the tweet's time in milliseconds since the Snowflake epoch.
_SNOWFLAKE_EPOCH_MILLISECONDS = 1_288_834_974_657
_SNOWFLAKE_TIME_SHIFT = 22
_MIN_SNOWFLAKE_ID = 30_000_000_000


def read_file(path: Path, options: ReadOptions) -> Cascades:
    """Read a tree file or a directory of them. Trees with a negative delay are dropped."""
    files = _list_tree_files(path)
    edges = _parse_edges(files, options.encoding)
    invalid_file_indices = edges.filter(pl.col("delay") < 0)["file_index"].unique()
    edges = edges.filter(~pl.col("file_index").is_in(invalid_file_indices.implode()))
    if edges.is_empty():
        raise CascnetError(f"{path} contains no tree without negative delays.")

    file_indices, tree_indices = np.unique(edges["file_index"].to_numpy(), return_inverse=True)
    valid_files = [files[index] for index in file_indices]
    tweet_ids = [file.stem for file in valid_files]
    cascade_ids, cascade_indices = sort_cascade_ids(tweet_ids, valid_files.__getitem__)
    event_user_keys = compute_string_keys(edges["user"])
    is_root = edges["parent"].str.starts_with("'ROOT'").to_numpy()
    cascades = assemble_cascades(
        cascade_ids,
        cascade_indices[tree_indices],
        edges["delay"].to_numpy(),
        user=event_user_keys,
        event=compute_string_keys(edges["event"]),
        parent_event=np.where(is_root, NO_ID, compute_string_keys(edges["parent"])),
    )
    tweet_times = [_decode_snowflake_time(str(tweet_id)) for tweet_id in cascade_ids.tolist()]
    return replace(
        cascades,
        published=cascades.published + tweet_times,
        text_users=collect_hashed_ids(event_user_keys, edges["user"]),
        repairs=cascades.repairs | {"negative_tree": len(invalid_file_indices)},
    )


def _list_tree_files(path: Path) -> list[Path]:
    """Return one file per tweet. Of a tweet that is in both datasets, the first file is used."""
    text_files = list_files(path, [".txt"])
    tree_files = (
        [file for file in text_files if file.parent.name == "tree"]
        or [file for file in text_files if file.stem.isdigit()]
        or text_files
    )
    return list({file.stem: file for file in reversed(tree_files)}.values())


def _parse_edges(files: list[Path], encoding: str | None) -> pl.DataFrame:
    """Return a row per edge with `file_index`, `parent`, `event`, `user` and `delay` in seconds."""
    edges = (
        pl.DataFrame({"text": [read_text(file, encoding) for file in files]})
        .select(pl.col("text").str.split("\n"))
        .with_row_index("file_index")
        .explode("text")
        .with_columns(line_number=1 + pl.int_range(pl.len()).over("file_index"))
        .filter(pl.col("text").str.strip_chars() != "")
        .with_columns(pl.col("text").str.extract_groups(_EDGE_PATTERN))
        .unnest("text")
        .with_columns(delay=60 * pl.col("minutes").cast(pl.Float64, strict=False))
    )
    is_valid = (pl.col("delay").abs() < MAX_TIMESTAMP_SECONDS).fill_null(False)
    invalid_edges = edges.filter(~is_valid)
    if not invalid_edges.is_empty():
        file_index, line_number = invalid_edges.select("file_index", "line_number").row(0)
        raise CascnetError(
            f"{files[file_index]}, line {line_number}: expected an edge of the form "
            "['user', 'tweet', 'minutes']->['user', 'tweet', 'minutes']."
        )
    return edges


def _decode_snowflake_time(tweet_id: str) -> float:
    """Return the Unix time in seconds that `tweet_id` encodes, or NaN if it is no Snowflake ID."""
    if not re.fullmatch(r"[0-9]{1,19}", tweet_id) or int(tweet_id) < _MIN_SNOWFLAKE_ID:
        return np.nan
    return ((int(tweet_id) >> _SNOWFLAKE_TIME_SHIFT) + _SNOWFLAKE_EPOCH_MILLISECONDS) / 1000
