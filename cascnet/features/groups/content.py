"""Content features of an item: text statistics, TF-IDF weights, topics and provided vectors."""

from typing import Any

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.events import Events
from cascnet.features import text
from cascnet.tasks.observed import Examples, Observed

# The item columns that describe the content. They override text statistics of the same name.
CONTENT_COLUMNS = ("has_url", "hashtags", "length", "mentions", "pictures", "urls")


def is_available(cascades: Events, window: float) -> bool:
    """Return whether `cascades` have text, vectors or any of the `CONTENT_COLUMNS`."""
    has_content_column = any(name in CONTENT_COLUMNS for name in cascades.item_names)
    return has_content_column or "text" in cascades.provides or "vectors" in cascades.provides


def fit_state(train: Examples, tfidf_word_count: int, topic_count: int) -> dict[str, Any]:
    """Fit the text model on the training texts. The state is empty if there are none."""
    if "text" not in train.observed.provides:
        return {}
    return text.fit_text_model(train.observed.text, tfidf_word_count, topic_count)


def compute_features(observed: Observed, state: dict[str, Any]) -> dict[str, Array]:
    """Compute the content features, each `[cascade_count]`, given the result of `fit_state`."""
    features: dict[str, Array] = {}
    if state and "text" in observed.provides:
        features |= text.compute_text_statistics(observed.text)
        features |= text.compute_word_features(observed.text, state)
    for name, values in zip(observed.item_names, observed.items.T, strict=True):
        if name in CONTENT_COLUMNS:
            features[name] = values
    for index, values in enumerate(np.transpose(observed.vectors)):
        features[f"vector_{index}"] = values
    return features
