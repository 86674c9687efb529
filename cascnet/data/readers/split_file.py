"""Read a table that assigns cascades to the training, validation and test splits."""

import numpy as np
import polars as pl

from cascnet.data.arrays import Array
from cascnet.data.readers.schema import ColumnSchema
from cascnet.data.readers.source_table import load_table
from cascnet.data.readers.text import require_file
from cascnet.data.readers.values import parse_id_column
from cascnet.utils.errors import CascnetError

_SCHEMA = ColumnSchema(names=("cascade", "split"), required=("cascade", "split"))
_SPLIT_INDEX_BY_NAME = {
    "train": 0,
    "training": 0,
    "val": 1,
    "valid": 1,
    "validation": 1,
    "dev": 1,
    "test": 2,
    "testing": 2,
}


def read_split_file(path: str) -> tuple[Array, Array]:
    """Read a table with the columns `cascade` and `split`.

    Returns:
        The sorted, distinct keys of the listed cascades, and the split index of each: 0 for
        training, 1 for validation and 2 for test.

    Raises:
        CascnetError: If a split name is unknown, or if a cascade is assigned to several splits.
    """
    table = load_table(require_file(path), _SCHEMA)
    if table.frame.is_empty():
        raise CascnetError(f"{path} lists no cascades.")
    table.raise_if_null("cascade")

    split_names = table["split"].cast(pl.String).str.to_lowercase()
    split_column = split_names.replace_strict(
        _SPLIT_INDEX_BY_NAME, default=None, return_dtype=pl.Int8
    )
    table.raise_if_invalid("split", split_column.is_null(), "{} is not train, val or test.")
    row_splits = split_column.to_numpy()

    cascade_keys, first_row_indices, cascade_indices = np.unique(
        parse_id_column(table, "cascade").keys, return_index=True, return_inverse=True
    )
    cascade_splits = row_splits[first_row_indices]
    is_conflicting = pl.Series(row_splits != cascade_splits[cascade_indices])
    table.raise_if_invalid("cascade", is_conflicting, "{} is in two splits.")
    return cascade_keys, cascade_splits
