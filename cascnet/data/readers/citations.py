"""Reader for SNAP citation data: a file of `citing cited` pairs and a file of `paper date` pairs.

A cascade consists of a cited paper and the papers that cite it, sorted by date and then by ID. The
parent of a citing paper is the latest earlier member of the cascade that it also cites, or the
root if there is none.
"""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cascnet.data.arrays import Array, compute_offsets, find_sorted_keys
from cascnet.data.cascades import Cascades
from cascnet.data.coverage import Coverage
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.text import open_bytes
from cascnet.data.timestamps import DAY
from cascnet.data.trees import assemble_cascades
from cascnet.utils.errors import CascnetError
from cascnet.utils.jit import compile_jit

# An arXiv ID is YYMMNNN without leading zeros. The dates file prefixes cross-listings with 11.
_ARXIV_ID_LIMIT = 10_000_000
_CROSS_LISTING_PREFIX = 11
_FIRST_ARXIV_YEAR = 91
# IDs are treated as arXiv IDs if the median distance of their YYMM from their date is at most this.
_MAX_MEDIAN_MONTH_DISTANCE = 24


class _Papers(NamedTuple):
    """Sorted paper IDs, and the earliest date of each in Unix seconds."""

    ids: Array
    timestamps: Array


def read_file(path: Path, dates_path: Path, options: ReadOptions) -> Cascades:
    """Read the citations in `path`, using the publication dates in `dates_path`.

    Citations that involve an undated paper, self-citations, citations of a later paper and
    duplicates are dropped, and counted in `Cascades.repairs`.
    """
    papers = _load_papers(dates_path, options.encoding)
    citations = _load_pairs(path, "i8", "two paper IDs", options.encoding)
    paper_count = len(papers.ids)

    # `citing` and `cited` hold ranks by date and then ID. An undated paper has the rank -1.
    chronological_order = np.lexsort((papers.ids, papers.timestamps))
    ranks = np.append(np.argsort(chronological_order), -1)
    citing = ranks[find_sorted_keys(papers.ids, citations["paper"])]
    cited = ranks[find_sorted_keys(papers.ids, citations["value"])]
    paper_ids = papers.ids[chronological_order]
    timestamps = papers.timestamps[chronological_order]

    has_dates = (citing >= 0) & (cited >= 0)
    cites_other_paper = has_dates & (citing != cited)
    is_valid = cites_other_paper & (timestamps[citing] >= timestamps[cited])
    citation_keys = np.unique((citing * paper_count + cited)[is_valid])
    if not len(citation_keys):
        raise CascnetError(f"No citation in {path} links two papers with dates in {dates_path}.")
    citing, cited = np.divmod(citation_keys, paper_count)
    repairs = {
        "undated_citation": int((~has_dates).sum()),
        "self_citation": int((has_dates & ~cites_other_paper).sum()),
        "backdated_citation": int((cites_other_paper & ~is_valid).sum()),
        "repeated_citation": int(is_valid.sum()) - len(citation_keys),
    }

    reference_ptr = compute_offsets(np.bincount(citing, minlength=paper_count))
    parents = _find_parents(reference_ptr, cited)
    roots = np.unique(cited)
    members = np.concatenate([roots, citing])
    root_ids = paper_ids[np.concatenate([roots, cited])]
    cascade_ids, cascade_indices = np.unique(root_ids, return_inverse=True)
    cascades = assemble_cascades(
        cascade_ids,
        cascade_indices,
        timestamps[members],
        user=paper_ids[members],
        parent_user=paper_ids[np.concatenate([roots, parents])],
    )
    coverage = Coverage(end=float(timestamps[members].max()))
    return replace(cascades, coverage=coverage, repairs=cascades.repairs | repairs)


def _load_pairs(path: Path, value_dtype: str, line_description: str, encoding: str | None) -> Array:
    """Load a two-column file as a structured array with the fields `paper` and `value`."""
    dtype = [("paper", "i8"), ("value", value_dtype)]
    with open_bytes(path, encoding) as file, warnings.catch_warnings(action="error"):
        try:
            return np.loadtxt(file, dtype, ndmin=1, encoding="utf-8-sig")
        except (ValueError, UserWarning) as error:
            raise CascnetError(
                f"{path}: expected {line_description} on each line ({error})"
            ) from None


def _load_papers(path: Path, encoding: str | None) -> _Papers:
    """Load the dates file, and keep the earliest date of each paper."""
    rows = _load_pairs(path, "datetime64[D]", "a paper ID and a date as YYYY-MM-DD", encoding)
    rows = rows[~np.isnat(rows["value"])]
    paper_ids = _resolve_cross_listings(rows["paper"], rows["value"])
    timestamps = rows["value"].astype(np.int64) * DAY
    chronological_order = np.argsort(timestamps)
    unique_ids, first_indices = np.unique(paper_ids[chronological_order], return_index=True)
    return _Papers(unique_ids, timestamps[chronological_order][first_indices])


def _resolve_cross_listings(paper_ids: Array, dates: Array) -> Array:
    """Strip a leading 11 where the remaining digits encode a month closer to the row's date."""
    months_since_1970 = dates.astype("datetime64[M]").astype(np.int64)
    digit_counts = np.strings.str_len(paper_ids.astype(str))
    divisors = 10 ** (digit_counts - 2).clip(min=0)
    prefixes, stripped_ids = np.divmod(paper_ids, divisors)
    has_prefix = prefixes == _CROSS_LISTING_PREFIX
    distances = _compute_month_distances(paper_ids, months_since_1970)
    stripped_distances = _compute_month_distances(stripped_ids, months_since_1970)
    if np.median(np.minimum(distances, stripped_distances)) > _MAX_MEDIAN_MONTH_DISTANCE:
        # These are not arXiv IDs, so the prefix is unambiguous only in a nine-digit ID.
        return np.where(has_prefix & (divisors == _ARXIV_ID_LIMIT), stripped_ids, paper_ids)
    return np.where(has_prefix & (stripped_distances < distances), stripped_ids, paper_ids)


def _compute_month_distances(paper_ids: Array, months_since_1970: Array) -> Array:
    """Return the distance of each ID's YYMM from `months_since_1970`, or infinity without one."""
    years, months = np.divmod(paper_ids // 1000, 100)
    years_since_1970 = np.where(years >= _FIRST_ARXIV_YEAR, years - 70, years + 30)
    distances = np.abs(12 * years_since_1970 + months - 1 - months_since_1970)
    is_arxiv_id = (paper_ids < _ARXIV_ID_LIMIT) & (months >= 1) & (months <= 12)
    return np.where(is_arxiv_id, distances, np.inf)


@compile_jit
def _find_parents(reference_ptr: Array, cited: Array) -> Array:
    """Find the parent of each citing paper in the cascade of each paper that it cites.

    Args:
        reference_ptr: Offsets into `cited` per citing paper, `[paper_count + 1]`.
        cited: The references of each paper as ascending chronological ranks, `[citation_count]`.

    Returns:
        For each citation, the latest reference of the citing paper that also cites the root, or
        else the root, `[citation_count]`.
    """
    parents = cited.copy()
    # The index of the latest citation of each root. Entries below `start` are from earlier papers.
    citation_indices = np.full(len(reference_ptr), -1)
    for paper in range(len(reference_ptr) - 1):
        start = reference_ptr[paper]
        stop = reference_ptr[paper + 1]
        for citation_index in range(start, stop):
            citation_indices[cited[citation_index]] = citation_index
        for reference in cited[start:stop]:
            if reference < paper:
                for root in cited[reference_ptr[reference] : reference_ptr[reference + 1]]:
                    if citation_indices[root] >= start:
                        parents[citation_indices[root]] = reference
    return parents
