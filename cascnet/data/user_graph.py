"""The follower graph and the communities of users."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np

from cascnet.data.arrays import Array, find_sorted_keys
from cascnet.data.ids import NO_ID
from cascnet.utils.cache import compute_digest

if TYPE_CHECKING:
    from scipy.sparse import csr_array

GraphOrigin = Literal["given", "derived"]


class Communities(NamedTuple):
    """An assignment of users to communities.

    Attributes:
        users: Sorted user keys, `[user_count]`.
        label: Each user's index into `names`, `[user_count]`.
        names: The names of the communities.
    """

    users: Array
    label: Array
    names: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class UserGraph:
    """A directed graph from each user to their followers, in compressed sparse row format.

    Attributes:
        users: Sorted user keys, `[user_count]`.
        ptr: Offsets, `[user_count + 1]`. User `i` has the followers `ptr[i]:ptr[i + 1]`.
        followers: Indices into `users`, `[edge_count]`.
        origin: "given" if the graph is an input, or "derived" if it was built from the reshares in
            the training cascades.
    """

    users: Array
    ptr: Array
    followers: Array
    origin: GraphOrigin

    @classmethod
    def from_edges(
        cls, followee: Array, follower: Array, origin: GraphOrigin, extra_users: Array | None = None
    ) -> Self:
        """Build a graph from an edge list, dropping self-loops, duplicates and missing IDs.

        Args:
            followee: The user key of each edge's source, `[edge_count]`.
            follower: The user key of each edge's target, `[edge_count]`.
            origin: The value of the attribute `origin`.
            extra_users: The keys of users to include even if they have no edge.
        """
        from scipy.sparse import csr_array

        is_valid = (followee != follower) & (followee != NO_ID) & (follower != NO_ID)
        edge_count = is_valid.sum()
        keys = [followee[is_valid], follower[is_valid]]
        if extra_users is not None:
            keys.append(extra_users)
        users, user_indices = np.unique(np.concatenate(keys), return_inverse=True)
        sources, targets = user_indices[: 2 * edge_count].reshape(2, -1)
        shape = (len(users), len(users))
        matrix = csr_array((np.ones(edge_count, bool), (sources, targets)), shape)
        return cls(users, matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), origin)

    def __len__(self) -> int:
        return len(self.users)

    def __repr__(self) -> str:
        return f"<UserGraph: {self.origin}, {len(self):,} users, {len(self.followers):,} edges>"

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the users and edges."""
        return compute_digest(self.users, self.ptr, self.followers)

    @cached_property
    def adjacency(self) -> "csr_array":
        """A Boolean matrix whose entry `(i, j)` is True if user `j` follows user `i`."""
        from scipy.sparse import csr_array

        values = np.ones(len(self.followers), bool)
        return csr_array((values, self.followers, self.ptr), (len(self), len(self)))

    def get_out_degrees(self, user_keys: Array) -> Array:
        """Return the follower count of each user, or 0 for one who is not in the graph."""
        # The index -1 of an unknown user selects the appended zero.
        degrees = np.append(np.diff(self.ptr), 0)
        return degrees[find_sorted_keys(self.users, user_keys)]
