"""The layout of a comparison, with groups as rows, and settings and metrics as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Self

import polars as pl

from cascnet.analysis.comparison import RESULT_SCHEMA
from cascnet.analysis.problems import is_problem_key
from cascnet.analysis.run_settings import (
    Setting,
    format_setting,
    select_independent_keys,
)
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import format_cell

TIE_MARK = "†"
PARTIAL_MARK = "‡"
MISSING_TEXT = "-"
# The settings whose values explain themselves in a header.
_SELF_DESCRIBING_KEYS = ("data", "model", "variant", "split", "optimizer", "task", "task.target")


class Cell(NamedTuple):
    """A mean with its deviation and marks, or the reason why there is no score."""

    text: str
    deviation: str = ""
    is_best: bool = False
    marks: str = ""


class Heading(NamedTuple):
    """The `text` above `span` consecutive columns."""

    text: str
    span: int


@dataclass(frozen=True)
class PivotTable:
    """One table of a comparison.

    Attributes:
        title: The label of the table, if the runs were compared `separately`.
        header: A row of headings for each pivoted setting, and a last one for the metrics.
        rows: The cells of each group, by its name.
        notes: Sentences that explain the scores and the marks, except that of the best score.
    """

    title: str
    header: list[list[Heading]]
    rows: dict[str, list[Cell]]
    notes: list[str]

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, title: str = "") -> Self:
        """Lay out the rows of `compare` that have one `setting`."""
        keys = get_pivoted_keys(frame)
        records = frame.to_dicts()
        cells = {
            (record["name"], tuple(record[key] for key in (*keys, "metric"))): _build_cell(record)
            for record in records
        }
        columns = list(dict.fromkeys(column for _, column in cells))
        header = [
            [
                Heading(_format_heading(key, prefix[-1]), len(list(members)))
                for prefix, members in groupby(column[: level + 1] for column in columns)
            ]
            for level, key in enumerate([*keys, "metric"])
        ]
        rows = {
            name: [cells.get((name, column), Cell(MISSING_TEXT)) for column in columns]
            for name in frame["name"].unique(maintain_order=True)
        }
        all_cells = [cell for row in rows.values() for cell in row]
        notes = [*_describe_scores(frame), *_describe_marks(frame, all_cells)]
        return cls(title, header, rows, notes)

    def format_legend(self, best_mark: str) -> str:
        """Return the notes as a paragraph, in which `best_mark` names the best score's style."""
        has_best = any(cell.is_best for row in self.rows.values() for cell in row)
        best_notes = [f"{best_mark}: best in its column."] if has_best else []
        return " ".join([self.notes[0], *best_notes, *self.notes[1:]])


def build_pivot_tables(frame: pl.DataFrame) -> list[PivotTable]:
    """Lay out a result of `compare`, with a table for each `setting`."""
    if not isinstance(frame, pl.DataFrame) or not set(RESULT_SCHEMA) <= set(frame.columns):
        raise CascnetError(
            "table must be a frame from cascnet.compare, with the columns "
            f"{', '.join(RESULT_SCHEMA)}."
        )
    if frame.is_empty():
        raise CascnetError("table has no rows to format.")
    if "setting" not in frame.columns:
        return [PivotTable.from_frame(frame)]
    partitions = frame.partition_by("setting")
    return [PivotTable.from_frame(partition, partition["setting"][0]) for partition in partitions]


def get_pivoted_keys(frame: pl.DataFrame) -> list[str]:
    """Return the settings that `columns` named, which precede `name` in a result of `compare`."""
    return [key for key in frame.columns[: frame.columns.index("name")] if key != "setting"]


def get_setting_keys(frame: pl.DataFrame) -> list[str]:
    """Return the columns of a result of `compare` that are settings."""
    return [key for key in frame.columns if key not in (*RESULT_SCHEMA, "setting")]


def format_fold_count(record: dict[str, Any]) -> str:
    """Return how many folds a row of `compare` has, such as "2 of 5 folds"."""
    return f"{record['folds']} of {record['folds'] + record['missing_folds']} folds"


def _format_heading(key: str, value: Setting) -> str:
    if key in (*_SELF_DESCRIBING_KEYS, "metric") and value is not None:
        return format_setting(value)
    return f"{key.rpartition('.')[2]}={format_setting(value)}"


def _build_cell(record: dict[str, Any]) -> Cell:
    if record["mean"] is not None:
        deviation = "" if record["std"] is None else format_cell(record["std"])
        marks = TIE_MARK if record["tied"] else ""
        if record["failures"] or record["unfinished"]:
            marks += PARTIAL_MARK
        return Cell(format_cell(record["mean"]), deviation, record["best"], marks)
    if record["n"]:
        return Cell("undefined")
    if record["folds"]:
        return Cell(format_fold_count(record))
    return Cell("failed" if record["failures"] else "unfinished")


def _describe_scores(frame: pl.DataFrame) -> list[str]:
    scored = frame.filter(pl.col("mean").is_not_null())
    text = "Test scores" if frame["part"][0] == "test" else "Validation scores"
    if "data" in frame.columns and frame["data"].n_unique() == 1:
        text += f" on {frame['data'][0]}"
    if (scored["folds"] > 1).any():
        text += f", pooled over {_format_range(scored['folds'].to_list())} folds"
    if (scored["n"] > 1).any():
        text += f", as mean ± standard deviation over {_format_range(scored['n'].to_list())} seeds"
    return [f"{text}."]


def _describe_marks(frame: pl.DataFrame, cells: Sequence[Cell]) -> list[str]:
    notes = []
    if any(TIE_MARK in cell.marks for cell in cells):
        notes.append(
            f"{TIE_MARK}: tied with the best, as the 95% paired bootstrap interval of the "
            "difference contains 0."
        )
    elif frame.filter(~pl.col("best"))["tied"].is_not_null().any():
        notes.append("No score is tied with the best, by a 95% paired bootstrap interval.")
    untested = frame.filter(pl.col("mean").is_not_null(), pl.col("tied").is_null())["metric"]
    if len(untested):
        notes.append(f"No paired test for {', '.join(untested.unique(maintain_order=True))}.")
    if any(PARTIAL_MARK in cell.marks for cell in cells):
        notes.append(f"{PARTIAL_MARK}: omits runs that failed or are unfinished.")
    if any(cell.text == MISSING_TEXT for cell in cells):
        notes.append(f"{MISSING_TEXT}: not run.")
    if any(cell.text.endswith("folds") for cell in cells):
        notes.append("A group that lacks folds is not ranked.")
    if hidden_keys := _find_hidden_keys(frame):
        notes.append(f"Also differing between columns: {', '.join(hidden_keys)}.")
    return notes


def _find_hidden_keys(frame: pl.DataFrame) -> list[str]:
    """Return the options of models and training that vary along a row without being pivoted."""
    pivoted_keys = get_pivoted_keys(frame)
    if "model" in pivoted_keys or "variant" in pivoted_keys:
        return []
    records = frame.to_dicts()
    return [
        key
        for key in get_setting_keys(frame)
        if key not in (*pivoted_keys, "variant")
        and not is_problem_key(key)
        and not key.startswith("data.")
        and key in select_independent_keys(records, ["name", key])
    ]


def _format_range(values: Sequence[int]) -> str:
    return str(min(values)) if min(values) == max(values) else f"{min(values)} to {max(values)}"
