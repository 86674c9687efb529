"""Summaries per channel or hashtag: volume over time, top users and top hashtags."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cascnet.data.arrays import Array, concatenate_ranges
from cascnet.data.cascades import Cascades
from cascnet.data.counts import CountSeries
from cascnet.data.ids import NO_ID, decode_ids
from cascnet.data.reading import as_cascades
from cascnet.data.timestamps import DAY, HOUR, format_duration
from cascnet.data.year_numbers import format_data_timestamp
from cascnet.features.text import HASHTAG_PATTERN
from cascnet.utils.errors import CascnetError

if TYPE_CHECKING:
    import polars

TOP_K = 10
MAX_CHANNEL_COUNT = 12
# Volume is counted in the narrowest of these bin widths that gives at most `MAX_BIN_COUNT` bins.
BIN_WIDTHS_SECONDS = (HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY)
MAX_BIN_COUNT = 200

ChannelTerms = Mapping[str, Sequence[str]] | Sequence[str]


def channels(cascades: Any, terms: ChannelTerms | None = None) -> dict[str, Any]:
    """Summarize each channel as a dictionary of JSON-serializable values.

    Args:
        cascades: `Cascades`, or a path or frame for `cascnet.read`.
        terms: Hashtags or words that each define a channel, or a mapping from channel names to
            lists of them. An item belongs to a channel if its text contains one of the terms as a
            complete word, ignoring case. The default channels are the most frequent values of the
            item column `channel` if it exists, and the most frequent hashtags otherwise.
    """
    import polars

    cascades = as_cascades(cascades)
    texts = polars.Series("text", cascades.text.tolist(), polars.String).str.to_lowercase()
    hashtags = texts.str.extract_all(HASHTAG_PATTERN).list.unique()

    if terms is None and "channel" in cascades.provides:
        labels = polars.Series(cascades.channel.tolist())
        names = _count_most_frequent(labels.filter(labels != ""), MAX_CHANNEL_COUNT)
        channel_masks = {name: cascades.channel == name for name in names}
    elif "text" in cascades.provides:
        if terms is None:
            terms = list(_count_most_frequent(hashtags.explode(), MAX_CHANNEL_COUNT))
        if not isinstance(terms, Mapping):
            terms = {term: [term] for term in _ensure_sequence(terms)}
        channel_masks = {name: _match_words(texts, words) for name, words in terms.items()}
    else:
        raise CascnetError("Channels require an item table with the column `text` or `channel`.")

    return {
        name: _summarize_channel(cascades.take(mask), hashtags.filter(mask))
        for name, mask in channel_masks.items()
    }


def _ensure_sequence(words: str | Sequence[str]) -> Sequence[str]:
    return [words] if isinstance(words, str) else words


def _match_words(texts: "polars.Series", words: Sequence[str]) -> Array:
    """Return a mask of the lower-case `texts` that contain any of `words` as a complete word."""
    import polars

    pattern = "|".join(polars.escape_regex(word.lower()) for word in _ensure_sequence(words))
    return texts.str.contains(rf"(^|\W)({pattern})(\W|$)").to_numpy()


def _count_most_frequent(values: "polars.Series", limit: int) -> dict[Any, int]:
    """Return the counts of the `limit` most frequent values. Ties are broken by value."""
    counts = values.drop_nulls().alias("value").value_counts()
    return dict(counts.sort("count", "value", descending=[True, False]).head(limit).iter_rows())


def _summarize_channel(cascades: Cascades, hashtags: "polars.Series") -> dict[str, Any]:
    import polars

    user_counts = _count_most_frequent(polars.Series(cascades.user[cascades.user != NO_ID]), TOP_K)
    user_ids = decode_ids(np.array(list(user_counts), np.int64), cascades.text_users)
    return {
        "items": len(cascades),
        "reshares": int((cascades.compute_final_sizes() - 1).sum()),
        "top_users": dict(zip(map(str, user_ids), user_counts.values(), strict=True)),
        "volume": _compute_volume(cascades) if len(cascades) and cascades.has_timestamps else None,
        "top_hashtags": _count_most_frequent(hashtags.explode(), TOP_K),
    }


def _compute_volume(cascades: Cascades) -> dict[str, Any]:
    """Count the `events` in consecutive bins of width `period`, from the timestamp `start`."""
    timestamps = cascades.spread(cascades.published) + cascades.delay
    duration = (cascades.published + cascades.lifetimes).max() - cascades.published.min()
    bin_width = next(
        (width for width in BIN_WIDTHS_SECONDS if duration < width * MAX_BIN_COUNT),
        BIN_WIDTHS_SECONDS[-1],
    )
    bin_indices = (timestamps // bin_width).astype(np.int64)
    first_bin = bin_indices.min()
    event_counts = np.bincount(bin_indices - first_bin)
    if cascades.counts is not None:
        offsets = cascades.published - first_bin * bin_width
        binned_counts = _distribute_counts(cascades.counts, offsets, bin_width, len(event_counts))
        binned_counts[: len(event_counts)] += event_counts
        event_counts = binned_counts
    return {
        "start": format_data_timestamp(cascades, first_bin * bin_width),
        "period": format_duration(bin_width),
        "events": event_counts.tolist(),
    }


def _distribute_counts(
    counts: CountSeries, offsets: Array, bin_width: float, min_bin_count: int
) -> Array:
    """Divide each interval's count among the bins that it overlaps, in proportion to the overlap.

    Args:
        counts: The intervals.
        offsets: Seconds from the start of the first bin to each publication, `[cascade_count]`.
        bin_width: The width of a bin in seconds.
        min_bin_count: The minimum length of the result.

    Returns:
        Integer counts per bin, whose sum is that of the intervals.
    """
    interval_offsets = np.repeat(offsets, counts.lengths)
    starts = (interval_offsets + counts.starts) / bin_width
    ends = (interval_offsets + counts.ends) / bin_width
    first_bins = starts.astype(np.int64)
    overlap_counts = np.ceil(ends).astype(np.int64) - first_bins
    bin_indices = concatenate_ranges(first_bins, overlap_counts)
    starts, ends, interval_counts = (
        np.repeat(values, overlap_counts) for values in (starts, ends, counts.interval_counts)
    )
    overlaps = np.minimum(ends, bin_indices + 1) - np.maximum(starts, bin_indices)
    totals = np.bincount(bin_indices, interval_counts * overlaps / (ends - starts), min_bin_count)
    return np.diff(totals.cumsum().round().astype(np.int64), prepend=0)
