"""Convert pandas data to Polars without pyarrow, which `polars.from_pandas` requires."""

from typing import Any

import polars as pl

# The number of leading values that decide whether an object column contains sequences.
_TYPE_SAMPLE_SIZE = 100


def is_pandas_frame(value: Any) -> bool:
    """Return whether `value` is a pandas `DataFrame`, without importing pandas."""
    return type(value).__module__.startswith("pandas") and hasattr(value, "columns")


def reset_named_index(frame: Any) -> Any:
    """Move the index of a pandas frame into columns, if it has a name that no column has."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        return frame.reset_index(allow_duplicates=True)
    return frame


def convert_pandas_column(column: Any) -> pl.Series:
    """Convert a pandas series to a numeric, temporal, list or string series.

    Timestamps that have a time zone are converted to UTC.
    """
    dtype = column.dtype
    if getattr(dtype, "tz", None) is not None:
        return pl.Series(column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    is_extension_dtype = hasattr(dtype, "na_value")
    if not is_extension_dtype and dtype.kind in "iufmM":
        return pl.Series(column.to_numpy())

    values = column.astype(object).where(column.notna(), None).tolist()
    if dtype.kind in "iuf":
        return pl.Series(values)
    if any(_is_sequence(value) for value in values[:_TYPE_SAMPLE_SIZE]):
        return pl.Series([None if value is None else list(value) for value in values], strict=False)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)
