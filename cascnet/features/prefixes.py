"""Prefixes of adoption sequences: the distinct users of each cascade, in order of adoption."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cascnet.data.arrays import Array, Ragged, compute_offsets, concatenate_ranges, find_sorted_keys
from cascnet.data.ids import NO_ID
from cascnet.data.timestamps import TIME_RESOLUTION
from cascnet.features.users import mark_first_user_events
from cascnet.tasks.observed import Observed

UNKNOWN_USER_INDEX = -1


class KnownAdoptions(NamedTuple):
    """The adoptions of in-vocabulary users. Each field has shape `[adoption_count]`.

    Attributes:
        prefix_indices: The prefix that contains the adoption.
        user_indices: The vocabulary index of the adopter.
        later_adoption_counts: The number of adoptions that follow it in the prefix.
    """

    prefix_indices: Array
    user_indices: Array
    later_adoption_counts: Array


class ProperPrefixes(NamedTuple):
    """Prefixes that are followed by another adoption: the examples of next-user prediction.

    Attributes:
        prefixes: The proper prefixes.
        source_indices: The index of the prefix that each was taken from, `[prefix_count]`.
        next_users: The vocabulary index of the next adopter, `[prefix_count]`.
    """

    prefixes: "Prefixes"
    source_indices: Array
    next_users: Array


@dataclass(frozen=True, eq=False)
class Prefixes:
    """Ranges of a shared array of adoptions, which may overlap.

    Prefix `i` consists of the `length[i]` adoptions that begin at index `start[i]`.

    Attributes:
        user: The adopter's index in the model's user vocabulary, or `UNKNOWN_USER_INDEX`,
            `[adoption_count]`.
        delay: Seconds from publication to adoption, `[adoption_count]`.
        start: The index of the first adoption, `[prefix_count]`.
        length: The number of adoptions, `[prefix_count]`.
        window: The observation window in seconds, `[prefix_count]`.
        horizon: The prediction horizon in seconds, `[prefix_count]`.
    """

    user: Array
    delay: Array
    start: Array
    length: Array
    window: Array
    horizon: Array

    @classmethod
    def from_observed(cls, observed: Observed, users: Array) -> Self:
        """Build one prefix per cascade. Events without a user are dropped, except for roots.

        Args:
            observed: The cascades.
            users: The user vocabulary, as sorted keys.
        """
        has_user_or_is_root = (observed.user != NO_ID) | (observed.parent < 0)
        keep_mask = mark_first_user_events(observed) & has_user_or_is_root
        ptr = compute_offsets(keep_mask)[observed.ptr]
        return cls(
            user=find_sorted_keys(users, observed.user[keep_mask]),
            delay=observed.delay[keep_mask],
            start=ptr[:-1],
            length=np.diff(ptr),
            window=observed.window,
            horizon=observed.horizon,
        )

    def __len__(self) -> int:
        return len(self.start)

    def take(self, indices: Array | slice) -> Self:
        """Return the prefixes at `indices`, without copying the adoptions."""
        return replace(
            self,
            start=self.start[indices],
            length=self.length[indices],
            window=self.window[indices],
            horizon=self.horizon[indices],
        )

    def iter_chunks(self, chunk_size: int) -> Iterator[tuple[slice, Self]]:
        """Yield consecutive chunks of up to `chunk_size` prefixes, each preceded by its slice."""
        for chunk_start in range(0, len(self), chunk_size):
            chunk_slice = slice(chunk_start, chunk_start + chunk_size)
            yield chunk_slice, self.take(chunk_slice)

    def keep_leading(self, length: int | Array) -> Self:
        """Truncate each prefix to at most `length` adoptions."""
        return replace(self, length=np.minimum(self.length, length))

    def drop_leading(self, leading: "Prefixes") -> Self:
        """Return the adoptions that follow `leading`, which holds the beginning of each prefix."""
        return replace(self, start=self.start + leading.length, length=self.length - leading.length)

    def list_proper_prefixes(self) -> ProperPrefixes:
        """Return every nonempty proper prefix of each prefix, with the adoption that follows it.

        The window and the horizon of a proper prefix end just after its last adoption.
        """
        proper_counts = self.length - 1
        source_indices = np.repeat(np.arange(len(self)), proper_counts)
        last_indices = concatenate_ranges(self.start, proper_counts)
        sources = self.take(source_indices)
        window = self.delay[last_indices] + TIME_RESOLUTION
        prefixes = replace(
            sources, length=last_indices - sources.start + 1, window=window, horizon=window
        )
        return ProperPrefixes(prefixes, source_indices, self.user[last_indices + 1])

    def ragged(self) -> Ragged:
        """Return the user indices of each prefix as a ragged array."""
        return Ragged(
            self.user[concatenate_ranges(self.start, self.length)], compute_offsets(self.length)
        )

    def list_known_adoptions(self) -> KnownAdoptions:
        """Return the adoptions of each prefix whose user is in the vocabulary."""
        adoption_indices = concatenate_ranges(self.start, self.length)
        prefix_indices = np.repeat(np.arange(len(self)), self.length)
        user_indices = self.user[adoption_indices]
        last_indices = self.start + self.length - 1
        later_adoption_counts = last_indices[prefix_indices] - adoption_indices
        is_known = user_indices != UNKNOWN_USER_INDEX
        return KnownAdoptions(
            prefix_indices[is_known], user_indices[is_known], later_adoption_counts[is_known]
        )
