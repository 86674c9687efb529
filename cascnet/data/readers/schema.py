"""Map the columns of a source table to the canonical columns that a reader expects."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from cascnet.utils.errors import CascnetError

# The normalized names of the row index column that pandas and R write.
_INDEX_COLUMN_NAMES = ("", "unnamed:_0")
# Limits on the part of a header that an error message quotes.
_MAX_QUOTED_NAME_COUNT = 30
_MAX_QUOTED_NAME_LENGTH = 40


def normalize_name(name: Any) -> str:
    """Convert a column name to snake case: `Parent User` and `parentUser` give `parent_user`."""
    stripped_name = str(name).strip().lstrip("#").strip()
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_-]+", "_", stripped_name).casefold()


class Layout(NamedTuple):
    """The columns of a known export format.

    Source columns are referred to by their normalized names. Absent ones evaluate to null.

    Attributes:
        signature: The source columns that identify the format.
        expressions: The expression that computes each canonical column.
        row_filter: Selects the rows that are events. If None, all rows are.
    """

    signature: tuple[str, ...]
    expressions: Mapping[str, pl.Expr]
    row_filter: pl.Expr | None = None


class ColumnMapping(NamedTuple):
    """The result of matching a `ColumnSchema` against the header of one source.

    Attributes:
        header_indices: The index in the header of each source column to load, by normalized name.
        expressions: The expression that computes each canonical column from the source columns.
        row_filter: Selects the rows that are events. If None, all rows are.
        unused_names: The names in the header that are not loaded.
        source_names: All columns that the expressions read, including absent ones.
    """

    header_indices: dict[str, int]
    expressions: dict[str, pl.Expr]
    row_filter: pl.Expr | None
    unused_names: list[str]
    source_names: set[str]


class _ColumnMatch(NamedTuple):
    """The canonical columns that a header provides, and the row filter of its layout."""

    expressions: dict[str, pl.Expr]
    row_filter: pl.Expr | None = None


@dataclass(frozen=True)
class ColumnSchema:
    """The columns that a reader expects, and the rules for finding them in a header.

    Attributes:
        names: The canonical names of all columns to load.
        required: The subset of `names` that the source must provide.
        custom_names: The user's source name for some of `names`. These columns are required too.
        error_hint: A sentence to append to the error about missing columns.
        aliases: Source names to try, in order, for a column that the source lacks.
        layouts: Known export formats. They are tried unless the source has all of
            `identifying_names`.
        identifying_names: Columns that identify a line as the header, besides the required ones.
        include_other_columns: Whether to load all remaining columns too, under their source names.
    """

    names: Sequence[str]
    required: Sequence[str]
    custom_names: Mapping[str, str] = field(default_factory=dict)
    error_hint: str = ""
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    layouts: Sequence[Layout] = ()
    identifying_names: Sequence[str] = ()
    include_other_columns: bool = False

    def count_missing(self, header: Iterable[Any]) -> int:
        """Count the required, identifying and custom-named columns that `header` lacks."""
        match = self._match_columns({normalize_name(name) for name in header})
        expected_names = {*self.required, *self.identifying_names, *self.custom_names}
        return len(expected_names - match.expressions.keys())

    def has_required(self, header: Iterable[Any]) -> bool:
        """Return whether `header` provides all columns in `required`."""
        match = self._match_columns({normalize_name(name) for name in header})
        return match.expressions.keys() >= set(self.required)

    def map_columns(self, header: Sequence[Any], origin: str) -> ColumnMapping:
        """Determine how to compute the canonical columns from a source.

        Args:
            header: The column names of the source.
            origin: A description of the source, for error messages.

        Raises:
            CascnetError: If a required column is missing, or a column to load is duplicated.
        """
        normalized_names = [normalize_name(name) for name in header]
        expressions, row_filter = self._match_columns(set(normalized_names))
        if not {*self.required, *self.custom_names} <= expressions.keys():
            expected_names = dict.fromkeys(
                [*self.identifying_names, *self.required, *self.custom_names]
            )
            missing_names = [
                self.custom_names.get(name, name)
                for name in expected_names
                if name not in expressions
            ]
            raise self.create_missing_error(origin, missing_names, header)

        source_names = {
            name for expression in expressions.values() for name in expression.meta.root_names()
        }
        if row_filter is not None:
            source_names.update(row_filter.meta.root_names())

        header_indices = {}
        other_indices = []
        for index, name in enumerate(normalized_names):
            if name in header_indices:
                raise CascnetError(f"{origin} has more than one column {name!r}.")
            if name in source_names:
                header_indices[name] = index
            elif name not in _INDEX_COLUMN_NAMES:
                other_indices.append(index)

        unused_names = []
        for index in other_indices:
            if self.include_other_columns:
                # Distinct names in the header may normalize to the same name.
                unique_name = f"\0{index}"
                header_indices[unique_name] = index
                expressions[str(header[index])] = pl.col(unique_name)
            else:
                unused_names.append(str(header[index]))
        return ColumnMapping(header_indices, expressions, row_filter, unused_names, source_names)

    def create_missing_error(
        self, origin: str, missing_names: Sequence[str], header: Sequence[Any]
    ) -> CascnetError:
        """Create an error that lists the missing columns and the actual header."""
        quoted_header = ", ".join(
            repr(str(name)[:_MAX_QUOTED_NAME_LENGTH]) for name in header[:_MAX_QUOTED_NAME_COUNT]
        )
        message = (
            f"{origin} has no column {' or '.join(map(repr, missing_names))}. "
            f"Its header has {quoted_header or 'no columns'}."
        )
        return CascnetError(f"{message} {self.error_hint}".rstrip())

    def _match_columns(self, header_names: set[str]) -> _ColumnMatch:
        """Match by custom name, then by canonical name, then by alias, and then by layout."""
        custom_sources = {
            name: normalize_name(source) for name, source in self.custom_names.items()
        }
        expressions = {
            name: pl.col(source)
            for name, source in custom_sources.items()
            if source in header_names
        }
        available_names = header_names - set(custom_sources.values())
        for name in self.names:
            candidates = map(normalize_name, (name, *self.aliases.get(name, ())))
            source = next((source for source in candidates if source in available_names), None)
            if source is not None and name not in custom_sources:
                expressions[name] = pl.col(source)
        if available_names.issuperset(self.identifying_names):
            return _ColumnMatch(expressions)

        layout = self._find_layout(header_names)
        if layout is None:
            return _ColumnMatch(expressions)
        for name, expression in layout.expressions.items():
            has_source = not header_names.isdisjoint(expression.meta.root_names())
            if has_source and name not in custom_sources:
                expressions.setdefault(name, expression)
        return _ColumnMatch(expressions, layout.row_filter)

    def _find_layout(self, header_names: set[str]) -> Layout | None:
        matches = (layout for layout in self.layouts if header_names.issuperset(layout.signature))
        return next(matches, None)
