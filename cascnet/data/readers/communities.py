"""Join a table that assigns users to communities."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from cascnet.data.arrays import find_sorted_keys
from cascnet.data.cascades import Cascades
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.schema import ColumnSchema
from cascnet.data.readers.source_table import load_table
from cascnet.data.readers.values import parse_id_column
from cascnet.data.user_graph import Communities
from cascnet.utils.errors import CascnetError

MAX_COMMUNITY_COUNT = 1000
_SCHEMA = ColumnSchema(names=("user", "community"), required=("user", "community"))


def join_communities(cascades: Cascades, source: Any, options: ReadOptions) -> Cascades:
    """Join a table with the columns `user` and `community`. Rows without a community are ignored.

    Raises:
        CascnetError: If a user is in several communities, if there are more than
            `MAX_COMMUNITY_COUNT` communities, or if no user of the table occurs in `cascades`.
    """
    table = load_table(source, _SCHEMA, options.encoding)
    users = parse_id_column(table, "user")
    community_ids = parse_id_column(table, "community").raw_ids
    table.raise_if_invalid("user", users.raw_ids.is_null(), "the value is missing.")

    memberships = pl.DataFrame({"user": users.keys, "community": community_ids.cast(pl.String)})
    community_count_per_user = pl.col("community").drop_nulls().n_unique().over("user")
    is_conflicting = memberships.select(community_count_per_user > 1).to_series()
    table.raise_if_invalid("user", is_conflicting, "{} is in more than one community.")

    memberships = memberships.drop_nulls().unique().sort("user")
    member_keys = memberships["user"].to_numpy()
    community_names, community_indices = np.unique(
        memberships["community"].to_numpy(), return_inverse=True
    )
    if len(community_names) > MAX_COMMUNITY_COUNT:
        raise CascnetError(
            f"{table.origin} has {len(community_names):,} communities; the limit is "
            f"{MAX_COMMUNITY_COUNT:,}."
        )
    if not (find_sorted_keys(member_keys, cascades.user) >= 0).any():
        raise CascnetError(f"No user of {table.origin} occurs in the events.")
    communities = Communities(member_keys, community_indices, community_names.tolist())
    return replace(cascades, communities=communities)
