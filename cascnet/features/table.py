"""The registry of feature groups, and the feature table that combines them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cascnet.data.arrays import Array
from cascnet.data.events import Events
from cascnet.features.groups import (
    competition,
    content,
    event_columns,
    graph,
    history,
    structure,
    temporal,
    user,
)
from cascnet.tasks.observed import Examples, Observed
from cascnet.utils.config import Config, NonNegativeSize, VocabularySize, create_count_rule
from cascnet.utils.errors import CascnetError

GroupName = Literal[
    "temporal", "structure", "user", "history", "graph", "content", "event_columns", "competition"
]
HopCount = Annotated[int, create_count_rule(4)]
# Arrays and JSON values, so that a checkpoint can store them.
GroupState = dict[str, Any]


@dataclass(frozen=True)
class FeatureGroup:
    """The functions and requirements of one group of features.

    Attributes:
        requirements: A description of the required data, for error messages.
        is_available: Returns whether the given cascades and window, in seconds, meet the
            requirements.
        compute_features: Maps observed cascades to one array per feature name. If the group has
            `fit_state`, it receives the fitted state as its second argument.
        fit_state: Fits the state of the group on training examples. None if it is stateless.
        side_inputs: The side tables that the group reads.
    """

    requirements: str
    is_available: Callable[[Events, float], bool]
    compute_features: Callable[..., dict[str, Array]]
    fit_state: Callable[[Examples, "FeatureOptions"], GroupState] | None = None
    side_inputs: tuple[str, ...] = ()


# The order is that of the table's columns, of forward selection and of `state_dict` keys.
FEATURE_GROUPS: dict[str, FeatureGroup] = {
    "temporal": FeatureGroup(
        requirements="a window above 0, or absolute times",
        is_available=temporal.is_available,
        compute_features=temporal.compute_features,
    ),
    "structure": FeatureGroup(
        requirements="parents, and a window above 0",
        is_available=structure.is_available,
        compute_features=structure.compute_features,
    ),
    "user": FeatureGroup(
        requirements="users, followers or item columns",
        is_available=user.is_available,
        compute_features=user.compute_features,
        side_inputs=("items",),
    ),
    "history": FeatureGroup(
        requirements="users and absolute times",
        is_available=history.is_available,
        compute_features=history.compute_features,
        fit_state=lambda train, options: history.fit_state(train),
    ),
    "graph": FeatureGroup(
        requirements="a follower graph, or users and parents",
        is_available=graph.is_available,
        compute_features=graph.compute_features,
        fit_state=lambda train, options: graph.fit_state(train, options.hops),
        side_inputs=("graph",),
    ),
    "content": FeatureGroup(
        requirements="text, vectors, or item columns of the content",
        is_available=content.is_available,
        compute_features=content.compute_features,
        fit_state=lambda train, options: content.fit_state(train, options.words, options.topics),
        side_inputs=("items", "vectors"),
    ),
    "event_columns": FeatureGroup(
        requirements="numeric event columns, which data.event_columns selects",
        is_available=event_columns.is_available,
        compute_features=event_columns.compute_features,
        side_inputs=("event_columns",),
    ),
    "competition": FeatureGroup(
        requirements="absolute times",
        is_available=competition.is_available,
        compute_features=competition.compute_features,
    ),
}
# The groups that can be computed without labeled training cascades.
STATELESS_GROUPS = tuple(name for name, group in FEATURE_GROUPS.items() if group.fit_state is None)


@dataclass(frozen=True)
class FeatureOptions(Config):
    """Options that select and configure the feature groups.

    Attributes:
        groups: The groups to compute. By default, all that are available for the data.
        hops: The number of hops for which the exposed frontier in the user graph is counted.
        words: The number of most frequent words that get a TF-IDF column.
        topics: The number of LDA topics. A value above 0 requires gensim.
    """

    section = "model"

    groups: tuple[GroupName, ...] | None = None
    hops: HopCount = 2
    words: VocabularySize = 100
    topics: NonNegativeSize = 0

    def resolve_groups(self, cascades: Events, window: float) -> list[str]:
        """Return the requested group names without duplicates, or by default all available ones.

        Args:
            cascades: The data that the features are to be computed from.
            window: The observation window in seconds.

        Raises:
            CascnetError: If a requested group is unavailable, or the result would be empty.
        """
        available_names = [
            name for name, group in FEATURE_GROUPS.items() if group.is_available(cascades, window)
        ]
        requested_names = available_names if self.groups is None else self.groups
        names: list[str] = list(dict.fromkeys(requested_names))
        for name in names:
            if name not in available_names:
                raise CascnetError(
                    f"The features {name!r} need {FEATURE_GROUPS[name].requirements}. "
                    f"Feature groups available for this data: "
                    f"{', '.join(available_names) or 'none'}."
                )
        if not names:
            raise CascnetError(
                "There are no features to learn from: `groups` is empty, or no feature group is "
                "available for this data. Provide an item table or a window above 0."
            )
        return names

    def fit_group(self, group: str, train: Examples) -> GroupState:
        """Fit the state of the feature group named `group`. It is empty for a stateless group."""
        fit_state = FEATURE_GROUPS[group].fit_state
        return {} if fit_state is None else fit_state(train, self)


def compute_feature_columns(
    observed: Observed, group_states: dict[str, GroupState]
) -> dict[str, Array]:
    """Compute the features of every group in `group_states`.

    Args:
        observed: The cascades.
        group_states: The result of `FeatureOptions.fit_group` per group name.

    Returns:
        One array of shape `[cascade_count]` per feature, keyed by `group.name`. Missing values
        are NaN.
    """
    table: dict[str, Array] = {}
    for group_name, state in group_states.items():
        group = FEATURE_GROUPS[group_name]
        if group.fit_state is None:
            features = group.compute_features(observed)
        else:
            features = group.compute_features(observed, state)
        table |= {f"{group_name}.{name}": values for name, values in features.items()}
    return table
