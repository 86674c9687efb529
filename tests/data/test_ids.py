import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cascnet.data.ids import NO_ID, decode_ids, encode_ids, is_hashed


@given(st.integers(-(10**18) + 1, 2**63 - 1))
def test_integer_id_is_encoded_as_itself(number):
    assert encode_ids([str(number), number]).tolist() == [number, number]


def test_non_canonical_integers_and_text_are_hashed_and_decoded():
    raw_ids = ["007", "07", "+7", "-0", "7.5", "-", "9999999999999999999", "微博"]
    keys = encode_ids(raw_ids)
    assert is_hashed(keys).all()
    assert decode_ids(keys, np.array(raw_ids, object)) == raw_ids


def test_hash_matches_keys_stored_in_checkpoints():
    assert encode_ids(["alice", ""]).tolist() == [-5048897077968079127, NO_ID]
