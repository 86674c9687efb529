"""Text features of items: character and entity counts, TF-IDF weights and LDA topics."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cascnet.data.arrays import Array
from cascnet.features.extras import import_gensim
from cascnet.utils.cache import load_or_compute

if TYPE_CHECKING:
    import polars
    from scipy.sparse import csr_array

URL_PATTERN = r"https?://\S+"
HASHTAG_PATTERN = r"[#＃]\w+"  # noqa: RUF001
MENTION_PATTERN = r"\B@\w+"
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD_PATTERN = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}]|[#@]?[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]{2,}"
)

MIN_DOCUMENT_FREQUENCY = 5
MAX_VOCABULARY_SIZE = 5000
MAX_LDA_DOCUMENTS = 5000
LDA_ITERATION_COUNT = 15


def compute_text_statistics(texts: Array) -> dict[str, Array]:
    """Count the characters, hashtags, mentions and URLs of each text."""
    strings = _to_series(texts).str
    return {
        "length": strings.len_chars().to_numpy(),
        "hashtags": strings.count_matches(HASHTAG_PATTERN).to_numpy(),
        "mentions": strings.count_matches(MENTION_PATTERN).to_numpy(),
        "urls": strings.count_matches(URL_PATTERN).to_numpy(),
    }


def fit_text_model(texts: Array, tfidf_word_count: int, topic_count: int) -> dict[str, Any]:
    """Fit the vocabulary, the IDF weights and the LDA topics. The result is cached on disk.

    Args:
        texts: The training texts, `[text_count]`.
        tfidf_word_count: The number of most frequent words that get a TF-IDF column.
        topic_count: The number of LDA topics, or 0 for none.

    Returns:
        `vocabulary`, the words in order of decreasing document frequency; `idf`, the weights of
        up to `tfidf_word_count` first words; and `topics`, `[topic_count, vocabulary_size]`,
        which is empty if there are no topics or no words.
    """
    key = ("words", texts, tfidf_word_count, topic_count)
    return load_or_compute(key, lambda: _fit_text_model(texts, tfidf_word_count, topic_count))


def compute_word_features(texts: Array, text_model: dict[str, Any]) -> dict[str, Array]:
    """Compute the L2-normalized TF-IDF weights and the topic proportions of each text.

    Args:
        texts: The texts, `[text_count]`.
        text_model: The result of `fit_text_model`.
    """
    vocabulary = text_model["vocabulary"]
    idf = text_model["idf"]
    word_counts = _count_words(texts, vocabulary)
    tfidf = word_counts[:, : len(idf)].toarray().astype(np.float32) * idf.astype(np.float32)
    tfidf /= np.linalg.norm(tfidf, axis=1, keepdims=True).clip(min=1e-9)
    features = {f"tfidf_{word}": column for word, column in zip(vocabulary, tfidf.T, strict=False)}
    if len(text_model["topics"]):
        proportions = infer_topic_proportions(word_counts, text_model["topics"])
        features |= {f"topic_{index}": column for index, column in enumerate(proportions.T)}
    return features


def infer_topic_proportions(word_counts: "csr_array", topics: Array) -> Array:
    """Run the variational inference of LDA from a uniform initialization.

    gensim initializes it at random, so its results are not exactly reproducible. As in gensim,
    `gamma` holds the Dirichlet parameters of each text's posterior over the topic proportions
    `theta`.

    Args:
        word_counts: The document-term matrix, `[text_count, vocabulary_size]`.
        topics: The word weights of each topic, `[topic_count, vocabulary_size]`.

    Returns:
        `[text_count, topic_count]`, with rows that sum to 1.
    """
    from scipy.special import digamma

    text_indices, word_indices = word_counts.nonzero()
    word_topic_weights = topics.T[word_indices]
    normalized_counts = word_counts.astype(float)
    topic_prior = 1 / len(topics)
    gamma = np.ones((word_counts.shape[0], len(topics)))
    for _ in range(LDA_ITERATION_COUNT):
        theta = np.exp(digamma(gamma))
        normalizers = np.einsum("ij,ij->i", theta[text_indices], word_topic_weights) + 1e-100
        normalized_counts.data = word_counts.data / normalizers
        gamma = topic_prior + theta * (normalized_counts @ topics.T)
    return gamma / gamma.sum(axis=1, keepdims=True)


def _fit_text_model(texts: Array, tfidf_word_count: int, topic_count: int) -> dict[str, Any]:
    frequencies = _tokenize_texts(texts).list.unique().explode().drop_nulls().value_counts()
    frequencies = frequencies.filter(frequencies["count"] >= MIN_DOCUMENT_FREQUENCY)
    frequencies = frequencies.sort("count", "text", descending=[True, False])
    frequencies = frequencies.head(MAX_VOCABULARY_SIZE)
    vocabulary = frequencies["text"].to_list()

    document_frequencies = frequencies["count"].to_numpy()[:tfidf_word_count]
    idf = 1 + np.log((1 + len(texts)) / (1 + document_frequencies))

    topics = np.empty((0, 0))
    if topic_count:
        stride = 1 + len(texts) // MAX_LDA_DOCUMENTS
        word_counts = _count_words(texts[::stride], vocabulary)
        if word_counts.nnz:
            topics = _fit_topics(word_counts, topic_count)
    return {"vocabulary": vocabulary, "idf": idf, "topics": topics}


def _fit_topics(word_counts: "csr_array", topic_count: int) -> Array:
    """Fit LDA and return exp(E[log word probability]), `[topic_count, vocabulary_size]`."""
    gensim = import_gensim("model.topics")
    model = gensim.models.LdaModel(
        corpus=list(gensim.matutils.Sparse2Corpus(word_counts, documents_columns=False)),
        num_topics=topic_count,
        id2word={index: str(index) for index in range(word_counts.shape[1])},
        chunksize=500,
        passes=2,
        iterations=LDA_ITERATION_COUNT,
        eval_every=None,
        random_state=0,
    )
    return model.expElogbeta.astype(float)


def _to_series(texts: Array) -> "polars.Series":
    import polars

    return polars.Series("text", texts.tolist(), polars.String)


def _tokenize_texts(texts: Array) -> "polars.Series":
    """Return the list of lowercase words of each text, excluding URLs."""
    without_urls = _to_series(texts).str.replace_all(URL_PATTERN, " ")
    return without_urls.str.to_lowercase().str.extract_all(_WORD_PATTERN)


def _count_words(texts: Array, vocabulary: list[str]) -> "csr_array":
    """Return the document-term matrix, `[text_count, vocabulary_size]`."""
    import polars
    from scipy.sparse import csr_array

    tokens = _tokenize_texts(texts).to_frame().with_row_index().explode("text")
    # The code of an out-of-vocabulary token is null.
    token_codes = tokens["text"].cast(polars.Enum(vocabulary), strict=False).to_physical()
    text_indices = tokens["index"].filter(token_codes.is_not_null()).to_numpy()
    word_indices = token_codes.drop_nulls().to_numpy()
    return csr_array(
        (np.ones(len(text_indices)), (text_indices, word_indices)),
        shape=(len(texts), len(vocabulary)),
    )
