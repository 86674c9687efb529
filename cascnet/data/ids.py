"""Encoding of IDs as 64-bit integer keys.

A plain integer is its own key, and any other string is hashed. An ID therefore has the same key in
every file and format, and two IDs can be compared without a shared vocabulary. Checkpoints store
these keys, so the hash function must never change.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cascnet.data.arrays import Array, compute_offsets
from cascnet.utils.jit import compile_jit

if TYPE_CHECKING:
    import polars

NO_ID = -(2**63)
# Hashed keys lie between `NO_ID` and this value, so they never collide with an integer's key.
SMALLEST_INTEGER_KEY = -(2**62)

_MINUS = ord("-")
_ZERO = ord("0")
_NINE = ord("9")


@compile_jit
def update_hash(state: int, value: int) -> int:
    """Return the 64-bit hash `state` updated with `value`."""
    bits = (np.uint64(state) ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(bits ^ (bits >> np.uint64(32)))  # type: ignore[return-value]


@compile_jit
def encode_id_bytes(text: Array, start: int, stop: int) -> int:
    """Return the key of the ID in the UTF-8 bytes `text[start:stop]`, or `NO_ID` if it is empty."""
    if start == stop:
        return NO_ID
    is_negative = text[start] == _MINUS
    digit_start = start + 1 if is_negative else start
    max_digit_count = 18 if is_negative else 19
    is_integer = 0 < stop - digit_start <= max_digit_count
    # An ID with a leading zero, such as "007", is distinct from the integer.
    is_integer = is_integer and (text[digit_start] != _ZERO or stop - start == 1)
    number = 0
    for index in range(digit_start, stop):
        if not is_integer:
            break
        is_integer = _ZERO <= text[index] <= _NINE
        number = number * 10 + (np.int64(text[index]) - _ZERO)  # type: ignore[assignment]
    if is_integer and number >= 0:  # An overflow of 19 digits makes `number` negative.
        return -number if is_negative else number

    state = 0
    for index in range(start, stop):
        state = update_hash(state, np.int64(text[index]))  # type: ignore[arg-type]
    return NO_ID + ((state & (2**62 - 1)) | 1)


@compile_jit
def encode_packed_ids(text: Array, ptr: Array) -> Array:
    """Return the key of each ID `text[ptr[i]:ptr[i + 1]]`, where `text` holds UTF-8 bytes."""
    keys = np.empty(len(ptr) - 1, np.int64)
    for index in range(len(keys)):
        keys[index] = encode_id_bytes(text, ptr[index], ptr[index + 1])
    return keys


def encode_ids(ids: Iterable[object]) -> Array:
    """Return the int64 key of each ID. None and the empty string become `NO_ID`."""
    if isinstance(ids, np.ndarray) and ids.dtype == np.int64:
        return ids
    encoded_ids = [b"" if raw_id is None else str(raw_id).encode() for raw_id in ids]
    lengths = np.fromiter(map(len, encoded_ids), np.int64, len(encoded_ids))
    return encode_packed_ids(
        np.frombuffer(b"".join(encoded_ids), np.uint8), compute_offsets(lengths)
    )


def is_hashed(keys: Array) -> Array:
    """Return a mask of the keys that are hashes, as opposed to integer IDs or `NO_ID`."""
    return (keys < SMALLEST_INTEGER_KEY) & (keys != NO_ID)


def decode_ids(keys: Array, text_ids: Array) -> list[int | str | None]:
    """Return the ID of each key, or None for `NO_ID`.

    Args:
        keys: The keys to decode.
        text_ids: All raw IDs that are not plain integers.
    """
    id_by_key = dict(zip(encode_ids(text_ids).tolist(), text_ids, strict=True))
    id_by_key[NO_ID] = None
    return [id_by_key.get(key, key) for key in keys.tolist()]


@compile_jit
def hash_rows(rows: Array) -> Array:
    """Return a 64-bit hash of each row of the integer matrix `rows`."""
    hashes = np.zeros(len(rows), np.int64)
    for index in range(len(rows)):
        for value in rows[index]:
            hashes[index] = update_hash(hashes[index], value)
    return hashes


@compile_jit
def find_first_matches(keys: Array, queries: Array, order: Array) -> Array:
    """Find the first occurrence in `keys[order]` of each element of `queries[order]`.

    Args:
        keys: The keys to search, `[row_count]`.
        queries: The keys to look up, `[row_count]`. `NO_ID` matches nothing.
        order: The indices of the rows to use, `[selected_count]`.

    Returns:
        Indices into `order`, or -1 where there is no match, `[selected_count]`.
    """
    # At the size of a cascade, open addressing is several times as fast as Numba's typed dict.
    slot_count = 4
    while slot_count < 2 * len(order):
        slot_count *= 2
    slots = np.full(slot_count, -1)
    for index in range(len(order)):
        key = keys[order[index]]
        if key != NO_ID:
            slot = _find_slot(key, slots, keys, order)
            if slots[slot] < 0:
                slots[slot] = index

    matches = np.full(len(order), -1)
    for index in range(len(order)):
        query = queries[order[index]]
        if query != NO_ID:
            matches[index] = slots[_find_slot(query, slots, keys, order)]
    return matches


@compile_jit
def _find_slot(key: int, slots: Array, keys: Array, order: Array) -> int:
    """Return the slot that contains `key`, or the first empty one, by linear probing."""
    slot = update_hash(key, key >> 1) & (len(slots) - 1)
    while slots[slot] >= 0 and keys[order[slots[slot]]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


def create_id_series(ids: Array) -> "polars.Series":
    """Convert an array of integer or string IDs to a Polars series."""
    import polars

    if ids.dtype == object:
        return polars.Series(ids.tolist(), dtype=polars.String)
    return polars.Series(ids)


def create_user_series(keys: Array, text_ids: Sequence[str] | Array) -> "polars.Series":
    """Decode `keys` to a Polars series of strings, or of integers if `text_ids` is empty."""
    import polars

    integer_ids = polars.Series(keys).replace(NO_ID, None)
    if not len(text_ids):
        return integer_ids
    string_ids = integer_ids.replace_strict(
        encode_ids(text_ids), list(text_ids), default=None, return_dtype=polars.String
    )
    return string_ids.fill_null(integer_ids.cast(polars.String))
