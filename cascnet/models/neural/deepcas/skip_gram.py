"""User vectors in the style of node2vec: skip-gram over random walks."""

from itertools import pairwise

import numpy as np

from cascnet.data.arrays import Array, compute_offsets, concatenate_ranges
from cascnet.data.ids import update_hash
from cascnet.features.extras import import_gensim
from cascnet.models.neural.deepcas.walks import Walks
from cascnet.utils.cache import load_or_compute
from cascnet.utils.jit import compile_jit

WORD2VEC_OPTIONS = {
    "sg": 1,
    "window": 10,
    "epochs": 5,
    "min_count": 1,
    "seed": 0,
    "workers": 1,  # With several workers, the vectors are not reproducible.
}


def train_skip_gram(walks: Walks, token_count: int, vector_size: int) -> Array:
    """Train gensim's skip-gram on the distinct walks of each cascade, or load the cached result.

    Returns:
        The vector of each token, `[token_count, vector_size]`. It is zero for a token that occurs
        in no walk of two or more steps.
    """
    walk_starts = np.flatnonzero(walks.positions == 0)
    walk_lengths = np.diff(walk_starts, append=len(walks.tokens))
    # A small cascade has few distinct walks, and training on their duplicates would only cost time.
    cascade_ids = np.searchsorted(walks.ptr, walk_starts, side="right")
    hashes = _hash_walks(walks.tokens, walk_starts, walk_lengths, cascade_ids)
    _, unique_indices = np.unique(hashes, return_index=True)
    walk_indices = np.sort(unique_indices[walk_lengths[unique_indices] > 1])
    sentence_lengths = walk_lengths[walk_indices]
    corpus = walks.tokens[concatenate_ranges(walk_starts[walk_indices], sentence_lengths)]

    def train_vectors() -> dict[str, Array]:
        gensim = import_gensim("model.pretrain")
        vectors = np.zeros((token_count, vector_size), np.float32)
        if len(corpus) > 0:
            words = corpus.tolist()
            sentence_ptr = compute_offsets(sentence_lengths).tolist()
            sentences = [words[start:stop] for start, stop in pairwise(sentence_ptr)]
            model = gensim.models.Word2Vec(sentences, vector_size=vector_size, **WORD2VEC_OPTIONS)
            vectors[model.wv.index_to_key] = model.wv.vectors
        return {"vectors": vectors}

    cache_key = ("skip-gram", corpus, sentence_lengths, token_count, vector_size, WORD2VEC_OPTIONS)
    return load_or_compute(cache_key, train_vectors)["vectors"]


@compile_jit
def _hash_walks(tokens: Array, starts: Array, lengths: Array, cascade_ids: Array) -> Array:
    """Return a hash of each walk's cascade and tokens, `[walk_count]`."""
    hashes = np.empty(len(starts), np.int64)
    for walk in range(len(starts)):
        hashes[walk] = update_hash(0, cascade_ids[walk])
        for token in tokens[starts[walk] : starts[walk] + lengths[walk]]:
            hashes[walk] = update_hash(hashes[walk], token)
    return hashes
