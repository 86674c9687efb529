"""Decision trees as flat arrays, so that a checkpoint needs neither pickle nor a tree library.

An ensemble is a dict of these arrays, in which the nodes of all trees are concatenated:

- `feature`: The feature index that each node tests, `[node_count]`.
- `threshold`: A sample goes to the left child if its feature is at most this, `[node_count]`.
- `children`: The left and right child, relative to the root of their tree, `[node_count, 2]`.
  The left child of a leaf is `NO_CHILD`.
- `value`: The vector that a leaf adds to the output, `[node_count, output_size]`.
- `roots`: The index of each tree's root, `[tree_count]`.
- `sample_count`: For LightGBM's trees, the number of training samples in a leaf, `[node_count]`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cascnet.data.arrays import Array, compute_offsets, map_chunks
from cascnet.utils.jit import compile_jit

TreeEnsemble = dict[str, Array]

NO_CHILD = -1


def convert_sklearn_tree(
    tree: Any, class_labels: Sequence[int] | None, class_count: int
) -> TreeEnsemble:
    """Convert a scikit-learn tree to an ensemble of one tree.

    Args:
        tree: The `tree_` attribute of a fitted estimator.
        class_labels: The classes that occurred in its training data, or None for regression.
        class_count: The total number of classes. Those not in `class_labels` get the value 0.
    """
    node_values = tree.value[:, 0].astype(np.float32)
    if class_labels is not None:
        padded_values = np.zeros((len(node_values), class_count), np.float32)
        padded_values[:, class_labels] = node_values
        node_values = padded_values
    return {
        "feature": tree.feature.astype(np.int32),
        "threshold": tree.threshold.copy(),
        "children": np.stack([tree.children_left, tree.children_right], axis=1).astype(np.int32),
        "value": node_values,
        "roots": np.zeros(1, np.int64),
    }


def parse_lightgbm_model(model_string: str, output_size: int) -> TreeEnsemble:
    """Convert the result of `lightgbm.Booster.model_to_string` to an ensemble.

    Tree `i` contributes to the output `i % output_size`.
    """
    tree_section, _, _ = model_string.partition("end of trees")
    _, *tree_strings = tree_section.split("\nTree=")
    trees = [
        _parse_lightgbm_tree(tree_string, index % output_size, output_size)
        for index, tree_string in enumerate(tree_strings)
    ]
    return concatenate_trees(trees)


def concatenate_trees(trees: Sequence[TreeEnsemble]) -> TreeEnsemble:
    """Combine single trees into one ensemble."""
    ensemble = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
    node_counts = np.array([len(tree["feature"]) for tree in trees])
    ensemble["roots"] = compute_offsets(node_counts)[:-1]
    return ensemble


def sum_leaf_values(ensemble: TreeEnsemble, features: Array) -> Array:
    """Sum, over all trees, the value of the leaf that each sample reaches.

    Args:
        ensemble: The trees.
        features: The samples, `[sample_count, feature_count]`.

    Returns:
        `[sample_count, output_size]`.
    """
    features = np.ascontiguousarray(features)
    output = np.zeros((len(features), ensemble["value"].shape[1]))

    def fill_chunk(start: int, stop: int) -> None:
        _accumulate_leaf_values(
            ensemble["feature"],
            ensemble["threshold"],
            ensemble["children"],
            ensemble["value"],
            ensemble["roots"],
            features[start:stop],
            output[start:stop],
        )

    cumulative_costs = np.arange(len(features) + 1) * len(ensemble["roots"]) // 4
    map_chunks(fill_chunk, cumulative_costs)
    return output


def _parse_lightgbm_tree(tree_string: str, output_index: int, output_size: int) -> TreeEnsemble:
    """Return the node arrays of one tree, with its split nodes first and its leaves last."""
    fields = dict(line.split("=") for line in tree_string.splitlines() if "=" in line)

    def parse_field(name: str) -> Array:
        return np.array(fields[name].split(), float)

    split_features = parse_field("split_feature")
    leaf_values = parse_field("leaf_value")
    split_count = len(split_features)
    leaf_count = len(leaf_values)

    children = np.stack([parse_field("left_child"), parse_field("right_child")], axis=1)
    children = children.astype(np.int32)
    # LightGBM encodes a child that is leaf `i` as `~i`.
    children = np.where(children < 0, split_count + ~children, children)
    node_values = np.zeros((split_count + leaf_count, output_size), np.float32)
    node_values[split_count:, output_index] = leaf_values
    sample_counts = np.zeros(split_count + leaf_count, np.int32)
    if split_count:
        sample_counts[split_count:] = parse_field("leaf_count")
    return {
        "sample_count": sample_counts,
        "feature": np.append(split_features, np.zeros(leaf_count)).astype(np.int32),
        "threshold": np.append(parse_field("threshold"), np.zeros(leaf_count)),
        "children": np.vstack([children, np.full((leaf_count, 2), NO_CHILD, np.int32)]),
        "value": node_values,
    }


@compile_jit
def _accumulate_leaf_values(
    split_features: Array,
    thresholds: Array,
    children: Array,
    node_values: Array,
    roots: Array,
    features: Array,
    output: Array,
) -> None:
    for root in roots:
        for sample in range(len(features)):
            node = root
            while children[node, 0] >= 0:
                goes_right = features[sample, split_features[node]] > thresholds[node]
                node = root + children[node, int(goes_right)]
            for column in range(output.shape[1]):
                output[sample, column] += node_values[node, column]
