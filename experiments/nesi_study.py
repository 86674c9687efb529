"""Reproduce the study of retweet proneness by Nesi, Pantaleo, Paoli and Zaza (2018).

The input is an item table of tweets. As in the paper, the split is random, and the features are
counts of the tweet and its account, and the time of publication. Favourites are counted after the
retweets, so each model runs without them, which is a prediction, and with them, as in the paper.

    python experiments/nesi_study.py $CASCNET_DATA/tweets/items.parquet
"""

import argparse
import logging
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from measurement import print_row
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import cascnet
from cascnet.data.timestamps import DAY, HOUR

ITEM_COLUMNS = (
    *("hashtags", "mentions", "urls", "favorites"),
    *("followers", "friends", "listed", "statuses", "account_age_days"),
)
CLASS_EDGES_BY_TITLE = {"retweeted or not": [0], "five classes": [0, 100, 1000, 10_000]}
MODEL_NAMES = ("cart", "random_forest", "gbm", "ridge")
METRIC_NAMES = ("accuracy", "f1", "auc", "kappa")


def select_item_columns(tweets: cascnet.Cascades, names: tuple[str, ...]) -> cascnet.Cascades:
    """Return `tweets` with only the item columns `names`, and without text."""
    column_indices = [tweets.item_names.index(name) for name in names]
    inputs = tuple(name for name in tweets.provides if name != "text")
    return replace(tweets, items=tweets.items[:, column_indices], item_names=names, provides=inputs)


def print_principal_components(tweets: cascnet.Cascades) -> None:
    """Print the components whose eigenvalue exceeds 1 (Kaiser's rule), with their loadings."""
    column_names = (*ITEM_COLUMNS, "hour", "retweets")
    hours = tweets.published % DAY / HOUR
    items = select_item_columns(tweets, ITEM_COLUMNS).items
    pca = PCA().fit(scale(np.column_stack([items, hours, tweets.popularity])))
    print_row("Component", "Eigenvalue", "Share", "Loadings above 0.5")
    print("|--:|--:|--:|---|")
    for index in np.flatnonzero(pca.explained_variance_ > 1):
        eigenvalue = pca.explained_variance_[index]
        loadings = pca.components_[index] * np.sqrt(eigenvalue)
        large_loadings = ", ".join(
            f"{name} {loading:.2f}"
            for name, loading in zip(column_names, loadings, strict=True)
            if abs(loading) > 0.5
        )
        variance_fraction = pca.explained_variance_ratio_[index]
        print_row(index + 1, f"{eigenvalue:.2f}", f"{variance_fraction:.0%}", large_loadings)


def format_scores(scores: dict[str, Any]) -> list[str]:
    """Return one table cell for each of `METRIC_NAMES`."""
    return [f"{scores[name]:.3f}" for name in METRIC_NAMES]


def compare_classifiers(tweets: cascnet.Cascades, class_edges: list[int]) -> None:
    """Print the test scores of each model, without and with favourites, and of the baseline."""
    print_row("Model", "Favourites", *METRIC_NAMES, "Seconds", "Most important")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    for use_favorites, model_name in product((False, True), MODEL_NAMES):
        column_names = tuple(name for name in ITEM_COLUMNS if use_favorites or name != "favorites")
        metrics = cascnet.train(
            select_item_columns(tweets, column_names),
            {"name": model_name, "groups": ["temporal", "user", "content"]},
            task={"observe": 0, "target": "classes", "class_edges": class_edges},
            split={"method": "random"},
        ).metrics
        top_features = list(metrics["fit"]["importance"]["features"])[:3]
        print_row(
            f"`{model_name}`",
            "yes" if use_favorites else "no",
            *format_scores(metrics["test"]),
            f"{metrics['timings']['fit_seconds']:.1f}",
            ", ".join(name.partition(".")[2] for name in top_features),
        )
    print_row("Majority class", "", *format_scores(metrics["test"]["majority"]), "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("items", type=Path)
    arguments = parser.parse_args()
    logging.getLogger("cascnet").setLevel("WARNING")
    tweets = cascnet.read(arguments.items, item_columns=["favorites"])
    print_principal_components(tweets)
    for title, class_edges in CLASS_EDGES_BY_TITLE.items():
        print(f"\n{title}\n")
        compare_classifiers(tweets, class_edges)


if __name__ == "__main__":
    main()
