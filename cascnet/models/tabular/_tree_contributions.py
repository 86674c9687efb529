"""The contribution of each feature to the output of a `TreeEnsemble`."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from cascnet.data.arrays import Array
from cascnet.models.tabular._trees import TreeEnsemble
from cascnet.utils.jit import compile_jit


class Decomposition(NamedTuple):
    """A learner's outputs as an intercept plus one term per feature.

    Attributes:
        intercepts: `[sample_count, output_size]`. A regression has one output.
        terms: `[sample_count, feature_count, output_size]`.
        method: The name of the method that computed the terms.
        has_logits: Whether the outputs of a classifier are logits, rather than probabilities.
    """

    intercepts: Array
    terms: Array
    method: str
    has_logits: bool


def compute_path_contributions(ensemble: TreeEnsemble, features: Array) -> Decomposition:
    """Attribute each change of the node value along a sample's paths to the feature tested.

    The result is the mean over the trees, whose split nodes must have values.
    """
    roots = ensemble["roots"]
    node_values = ensemble["value"].astype(float) / len(roots)
    terms = np.zeros((*features.shape, node_values.shape[1]))
    splits = (ensemble["feature"], ensemble["threshold"], ensemble["children"])
    _accumulate_value_changes(*splits, node_values, roots, np.ascontiguousarray(features), terms)
    intercepts = np.tile(node_values[roots].sum(0), (len(features), 1))
    return Decomposition(intercepts, terms, "decision_path", has_logits=False)


def compute_tree_shap(ensemble: TreeEnsemble, features: Array) -> Decomposition:
    """Return LightGBM's TreeSHAP values for a result of `parse_lightgbm_model`.

    Checkpoints of release 0.1.0 have no `sample_count`, so all their leaves get the same weight.
    """
    import lightgbm

    is_weighted = "sample_count" in ensemble
    if not is_weighted:
        ensemble = ensemble | {"sample_count": np.ones(len(ensemble["feature"]), np.int32)}
    booster = lightgbm.Booster(model_str=_format_lightgbm_model(ensemble, features.shape[1]))
    output = booster.predict(features, pred_contrib=True, num_threads=torch.get_num_threads())
    values = np.reshape(output, (len(features), -1, features.shape[1] + 1)).transpose(0, 2, 1)
    method = "tree_shap" if is_weighted else "tree_shap_unweighted"
    return Decomposition(values[:, -1], values[:, :-1], method, has_logits=True)


def _format_lightgbm_model(ensemble: TreeEnsemble, feature_count: int) -> str:
    """Invert `parse_lightgbm_model`, for the fields that prediction needs."""
    output_size = ensemble["value"].shape[1]
    header = {
        "num_class": [output_size],
        "num_tree_per_iteration": [output_size],
        "label_index": [0],
        "max_feature_idx": [feature_count - 1],
        "feature_names": [f"feature_{index}" for index in range(feature_count)],
        "feature_infos": ["none"] * feature_count,
    }
    sections = ["tree\n" + _format_fields(header)]
    bounds = np.append(ensemble["roots"], len(ensemble["feature"]))
    for index, (start, stop) in enumerate(pairwise(bounds)):
        leaf_start = (start + stop) // 2
        split_count = leaf_start - start
        children = ensemble["children"][start:leaf_start]
        sample_counts = ensemble["sample_count"][start:stop].copy()
        # A split node precedes its children, so this order is bottom-up.
        for node in reversed(range(split_count)):
            sample_counts[node] = sample_counts[children[node]].sum()
        children = np.where(children < split_count, children, ~(children - split_count))
        fields = {
            "Tree": [index],
            "num_leaves": [split_count + 1],
            "num_cat": [0],
            "split_feature": ensemble["feature"][start:leaf_start].tolist(),
            "threshold": ensemble["threshold"][start:leaf_start].tolist(),
            "left_child": children[:, 0].tolist(),
            "right_child": children[:, 1].tolist(),
            "leaf_value": ensemble["value"][leaf_start:stop, index % output_size].tolist(),
            "leaf_count": sample_counts[split_count:].tolist(),
            "internal_count": sample_counts[:split_count].tolist(),
        }
        sections.append(_format_fields(fields))
    return "\n\n".join([*sections, "end of trees\n"])


def _format_fields(fields: dict[str, list[Any]]) -> str:
    return "\n".join(f"{name}={' '.join(map(str, values))}" for name, values in fields.items())


@compile_jit
def _accumulate_value_changes(
    split_features: Array,
    thresholds: Array,
    children: Array,
    node_values: Array,
    roots: Array,
    features: Array,
    terms: Array,
) -> None:
    for sample in range(len(features)):
        for root in roots:
            node = root
            while children[node, 0] >= 0:
                feature = split_features[node]
                child = root + children[node, int(features[sample, feature] > thresholds[node])]
                for column in range(terms.shape[2]):
                    change = node_values[child, column] - node_values[node, column]
                    terms[sample, feature, column] += change
                node = child
