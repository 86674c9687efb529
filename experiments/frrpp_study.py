"""Compare FRRPP with PETM and RPP on government Weibo posts, from 10 h to 24 h.

The directory holds events.parquet and items.parquet of the FRRPP paper's data. As in the paper,
posts have more than 10 comments. Here those are counted within the window, so that the filter does
not depend on the label. Every test post is scored.

    python experiments/frrpp_study.py $CASCNET_DATA/gov_weibo
"""

import argparse
import logging
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from measurement import print_row
from scipy.stats import spearmanr

import cascnet
from cascnet.features.attributes import compute_publication_features

ITEM_COLUMNS = (
    *("adminLevel", "NumberImgs", "ifAt", "ifFaces", "ifOutlinks", "ifTopic", "source_type"),
    *("statuses_count", "followers_count", "friends_count"),
)
TASK = cascnet.Task("10h", "24h", min_observed=12)
METRIC_NAMES = ("mape", "within_10pct", "msle")
PETM_PARAMETER_NAMES = ("amplitude", "gamma", "alpha")


def compare_models(
    cascades: cascnet.Cascades, cascades_with_items: cascnet.Cascades
) -> dict[str, Any]:
    """Print the test scores, and return the models that have the power correction, by name.

    Only FRRPP gets the item table, because `cascnet.train` rejects one that a model would ignore.
    """
    print_row("Model", "Correction", "MAPE", "Within 10%", "msle", "Fallbacks", "n")
    print("|---|---|--:|--:|--:|--:|--:|")
    corrected_models = {}
    for correction, name in product(("none", "power"), ("rpp", "petm", "frrpp")):
        model_options = {"name": name, "correction": correction}
        data = cascades_with_items if name == "frrpp" else cascades
        run = cascnet.train(data, model_options, task=TASK, split={"purge": False})
        if correction == "power":
            corrected_models[name] = run.model
        scores = run.metrics["test"]
        print_row(
            f"`{name}`",
            correction,
            *(f"{scores[metric]:.3f}" for metric in METRIC_NAMES),
            f"{scores['fallback_share']:.0%}",
            scores["n"],
        )
    return corrected_models


def print_feature_correlations(cascades: cascnet.Cascades, models: dict[str, Any]) -> None:
    """Print each feature's correlations with PETM's parameters, and its weight in FRRPP.

    PETM does not read the features, so it cannot introduce these correlations itself.
    """
    selected_cascades = cascades.take(TASK.select(cascades).cascade_indices)
    parameters = models["petm"].fitted_parameters(selected_cascades)
    weights = models["frrpp"].feature_weights()
    post_count = len(selected_cascades)
    print(f"\nSpearman correlations with PETM's parameters, over {post_count:,} posts:\n")
    print_row("Feature", *PETM_PARAMETER_NAMES, "FRRPP weight")
    print("|---|--:|--:|--:|--:|")
    for feature_name, values in compute_publication_features(selected_cascades).items():
        valid_mask = np.isfinite(values)
        correlations = [
            spearmanr(values[valid_mask], parameters[name].to_numpy()[valid_mask]).statistic
            for name in PETM_PARAMETER_NAMES
        ]
        cells = (f"{correlation:.2f}" for correlation in correlations)
        print_row(feature_name, *cells, f"{weights[feature_name]:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    logging.getLogger("cascnet").setLevel("WARNING")
    cascades = cascnet.read(directory / "events.parquet")
    cascades_with_items = cascnet.read(
        directory / "events.parquet", items=directory / "items.parquet", item_columns=ITEM_COLUMNS
    )
    models = compare_models(cascades, cascades_with_items)
    print_feature_correlations(cascades_with_items, models)


if __name__ == "__main__":
    main()
