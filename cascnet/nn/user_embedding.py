"""Lookup tables that are indexed by 64-bit keys, such as those of user IDs."""

from typing import Any, override

import numpy as np
import torch
from torch import Tensor, nn

from cascnet.data.arrays import Array
from cascnet.features.users import create_salt, find_hashed_keys, hash_keys

INITIAL_STD = 0.1


class _SaltedTable(nn.Module):
    """The base class of tables that store salted hashes instead of their keys.

    A checkpoint of format 1 has no salt. It loads with the salt 0, which leaves keys unchanged.
    """

    salt: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("salt", torch.zeros((), dtype=torch.long))

    def _hash_with_new_salt(self, keys: Array) -> Array:
        """Replace `salt` with one derived from `keys`, and return their hashes."""
        self.salt.fill_(create_salt(keys))
        return hash_keys(keys, int(self.salt))

    @override
    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        state_dict.setdefault(f"{prefix}salt", torch.zeros_like(self.salt))
        super()._load_from_state_dict(state_dict, prefix, *args)


class UserEmbedding(_SaltedTable):
    """An embedding table with one row per user of a vocabulary, and row 0 for all other users.

    The table is empty until `set_vocabulary` is called.

    Attributes:
        keys: The hashed user keys of the vocabulary, `[user_count]`.
        weight: The embeddings, `[user_count + 1, embedding_size]`.
        sparse: Whether the gradient of `weight` is sparse, as in `torch.nn.Embedding`. The cost of
            a step is then independent of the user count. The default is a dense gradient with
            the same values, which every torch optimizer accepts.
    """

    keys: Tensor

    def __init__(self, embedding_size: int) -> None:
        super().__init__()
        self.sparse = False
        self.register_buffer("keys", torch.empty(0, dtype=torch.long))
        self.weight = nn.Parameter(torch.empty(0, embedding_size))

    def set_vocabulary(self, keys: Array, embeddings: Array | None = None) -> None:
        """Replace the vocabulary and the embeddings.

        Args:
            keys: Sorted user keys, `[user_count]`.
            embeddings: The initial `weight`, `[user_count + 1, embedding_size]`. By default, it is
                drawn from a normal distribution.
        """
        if embeddings is None:
            weight = torch.empty(len(keys) + 1, self.weight.shape[1]).normal_(std=INITIAL_STD)
        else:
            weight = torch.from_numpy(embeddings)
        self.keys = torch.tensor(self._hash_with_new_salt(keys), device=self.keys.device)
        self.weight.data = weight.to(self.weight.device)

    def extend_vocabulary(self, keys: Array) -> None:
        """Append those of the user `keys` that are not in the vocabulary.

        Each new row is a copy of row 0, so that no user's embedding changes.
        """
        if self.salt == 0:
            self.keys = self.keys.new_tensor(self._hash_with_new_salt(self.get_hashed_keys()))
        is_unknown = self.find_indices(keys) == 0
        new_keys = hash_keys(keys[is_unknown], int(self.salt))
        self.keys = self.keys.new_tensor(np.append(self.get_hashed_keys(), new_keys))
        new_rows = self.weight.data[:1].expand(len(new_keys), -1)
        self.weight.data = torch.cat([self.weight.data, new_rows])

    def get_hashed_keys(self) -> Array:
        """Return the keys of the vocabulary as they are stored, hashed with `salt`."""
        return self.keys.cpu().numpy()

    def find_indices(self, users: Array) -> Array:
        """Return the index into `weight` of each user key, which is 0 for an unknown user."""
        return find_hashed_keys(self.get_hashed_keys(), int(self.salt), users) + 1

    def forward(self, indices: Tensor) -> Tensor:
        """Return the embeddings at `indices`, `[*indices.shape, embedding_size]`."""
        return nn.functional.embedding(indices, self.weight, sparse=self.sparse)


class CountTable(_SaltedTable):
    """A mapping from keys to integer counts that is saved in the `state_dict`.

    Attributes:
        table: The hashed keys and their counts, `[2, key_count]`.
    """

    table: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("table", torch.empty(2, 0, dtype=torch.long))

    def set_counts(self, sorted_keys: Array, counts: Array) -> None:
        """Replace the table with `sorted_keys` and their `counts`, both `[key_count]`."""
        hashed_keys = self._hash_with_new_salt(sorted_keys)
        self.table = self.table.new_tensor(np.stack([hashed_keys, counts]))

    def get_counts(self, keys: Array) -> Array:
        """Return the count of each of `keys`, which is 0 for a key that is not in the table."""
        hashed_keys, counts = self.table.cpu().numpy()
        indices = find_hashed_keys(hashed_keys, int(self.salt), keys)
        return np.append(counts, 0)[indices]  # A missing key has the index -1.
