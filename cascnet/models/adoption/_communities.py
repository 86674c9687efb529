"""Growth per community, regressed on the number of predicted adopters in each."""

import numpy as np

from cascnet.data.arrays import Array, find_sorted_keys
from cascnet.data.user_graph import UserGraph
from cascnet.features.communities import detect_communities
from cascnet.nn.array_state import ArrayState
from cascnet.tasks.forecast import CommunityForecast, Forecast
from cascnet.tasks.observed import Observed

MAX_DETECTED_COMMUNITIES = 10
OTHER_COMMUNITY_NAME = "(other)"


class CommunityRegression(ArrayState):
    """A ridge regression of log2(1 + growth), whose weights all communities share.

    Its entries are the sorted `users`, the community `label` of each, the communities' `names`,
    their `typical` log growth in the training split, and the regression's `weights`.
    """

    def assign_communities(self, observed: Observed, graph: UserGraph) -> None:
        """Use the communities of the data, or else the largest ones that Louvain finds."""
        if observed.communities:
            users = observed.communities.users
            labels = observed.communities.label
            names = list(observed.communities.names)
        else:
            users = graph.users
            labels = detect_communities(graph).clip(max=MAX_DETECTED_COMMUNITIES)
            community_count = min(labels.max() + 1, MAX_DETECTED_COMMUNITIES)
            names = [str(index + 1) for index in range(community_count)]
        self.values = {"users": users, "label": labels, "names": [*names, OTHER_COMMUNITY_NAME]}

    def fit_weights(
        self, train_growth: Array, val: Observed, val_adopter_counts: Array, val_growth: Array
    ) -> None:
        """Fit on the validation split, since predicted adopters are too accurate in training.

        All arrays are `[cascade_count, community_count]`.
        """
        self.values["typical"] = np.log2(1 + train_growth).mean(0)
        inputs = self._build_inputs(val, self.count_events(val), val_adopter_counts)
        targets = np.log2(1 + val_growth).ravel()
        gram_matrix = inputs.T @ inputs + np.eye(inputs.shape[1])
        self.values["weights"] = np.linalg.solve(gram_matrix, inputs.T @ targets)

    def forecast_growth(self, observed: Observed, adopter_counts: Array) -> CommunityForecast:
        """Forecast from the predicted `adopter_counts`, `[cascade_count, community_count]`."""
        event_counts = self.count_events(observed)
        log_growth = self._build_inputs(observed, event_counts, adopter_counts) @ self["weights"]
        growth = Forecast.from_log_growth(log_growth).growth.reshape(event_counts.shape)
        return CommunityForecast(self["names"], event_counts, growth)

    def count_events(self, observed: Observed) -> Array:
        """Return the number of events in each community, `[cascade_count, community_count]`."""
        cascade_indices = observed.spread(np.arange(len(observed)))
        return self.count_users(observed.user, cascade_indices, len(observed))

    def count_users(self, users: Array, cascade_indices: Array, cascade_count: int) -> Array:
        """Count pairs of a user key and a cascade, as `[cascade_count, community_count]`."""
        community_count = len(self["names"])
        labels = np.append(self["label"], community_count - 1)[
            find_sorted_keys(self["users"], users)
        ]
        cells = cascade_indices * community_count + labels
        counts = np.bincount(cells, minlength=cascade_count * community_count)
        return counts.reshape(cascade_count, community_count)

    def _build_inputs(
        self, observed: Observed, event_counts: Array, adopter_counts: Array
    ) -> Array:
        """Return the design matrix, `[cascade_count * community_count, 6]`."""
        log_size = np.log2(observed.size)[:, None]
        typical_log_growth = self["typical"]
        columns = np.broadcast_arrays(
            1.0,
            log_size,
            typical_log_growth,
            log_size * typical_log_growth,
            np.log2(1 + adopter_counts),
            np.log2(1 + event_counts),
        )
        return np.stack([column.ravel() for column in columns], 1)
