"""Text statistics, TF-IDF weights and LDA topics."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from cascnet.features.text import compute_text_statistics, compute_word_features, fit_text_model

PET_TEXT = "Cats purr and cats nap #pets http://a.b/c"
FINANCE_TEXT = "Stocks fall and bonds rise @bank"
TEXTS = np.array([PET_TEXT, FINANCE_TEXT] * 30 + ["", "cats and bonds 你好"], object)


def test_text_statistics_count_characters_and_entities():
    pet_counts, finance_counts = pl.DataFrame(compute_text_statistics(TEXTS[:2])).to_dicts()
    assert pet_counts == {"length": 41, "hashtags": 1, "mentions": 0, "urls": 1}
    assert finance_counts["mentions"] == 1


def test_tfidf_matches_scikit_learn():
    text_model = fit_text_model(TEXTS, tfidf_word_count=100, topic_count=0)
    vocabulary = text_model["vocabulary"]

    features = compute_word_features(TEXTS, text_model)

    actual = np.stack([features[f"tfidf_{word}"] for word in vocabulary], axis=1)
    vectorizer = TfidfVectorizer(vocabulary=vocabulary, token_pattern=r"[#@]?\w+")
    np.testing.assert_allclose(actual, vectorizer.fit_transform(TEXTS).toarray(), atol=1e-6)


def test_topics_separate_subjects_and_are_uniform_for_empty_text():
    pytest.importorskip("gensim")
    text_model = fit_text_model(TEXTS, tfidf_word_count=100, topic_count=2)

    proportions = dict(zip(TEXTS, compute_word_features(TEXTS, text_model)["topic_0"], strict=True))

    assert abs(proportions[PET_TEXT] - proportions[FINANCE_TEXT]) > 0.6
    assert proportions[""] == pytest.approx(0.5)
