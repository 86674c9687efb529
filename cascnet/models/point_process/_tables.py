"""The arguments and result tables of the methods that inspect a fitted process."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.ids import create_id_series
from cascnet.data.timestamps import Duration
from cascnet.utils.config import parse_option_values

if TYPE_CHECKING:
    import polars


def parse_delays(values: Any) -> tuple[float, ...]:
    """Convert one duration or a sequence of them, such as `["30min", 7200]`, to seconds."""

    def declare_options(delays: tuple[Duration, ...]) -> None:
        """Declare the type that the option parser validates against."""

    delays = [values] if np.isscalar(values) else values
    return parse_option_values(declare_options, {"delays": delays}, "")["delays"]


def build_cascade_table(cascade_ids: Array, columns: dict[str, Any]) -> "polars.DataFrame":
    """Return a table of the column `cascade` followed by `columns`, with NaN converted to null."""
    import polars

    return polars.DataFrame({"cascade": create_id_series(cascade_ids), **columns}, nan_to_null=True)


def build_delay_table(
    cascade_ids: Array, delays: Sequence[float], column_name: str, values_by_delay: list[Array]
) -> "polars.DataFrame":
    """Return a table with one row per cascade and delay.

    Args:
        cascade_ids: The values of the column `cascade`, `[cascade_count]`.
        delays: The values of the column `delay`, in seconds.
        column_name: The name of the third column.
        values_by_delay: Its values, as one `[cascade_count]` array per delay.
    """
    columns = {
        "delay": np.tile(delays, len(cascade_ids)),
        column_name: np.stack(values_by_delay, 1).ravel(),
    }
    return build_cascade_table(cascade_ids.repeat(len(delays)), columns)
