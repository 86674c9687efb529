"""The base class of the models that predict which users adopt."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, override

import numpy as np

from cascnet.data.arrays import Array, Ragged, compute_offsets, find_sorted_keys
from cascnet.data.cascades import Cascades
from cascnet.data.ids import create_user_series, encode_ids
from cascnet.data.user_graph import UserGraph
from cascnet.features.prefixes import UNKNOWN_USER_INDEX, Prefixes
from cascnet.features.user_graph import build_adoption_graph
from cascnet.models.adoption._communities import CommunityRegression
from cascnet.models.adoption._ranking import compute_pessimistic_ranks, select_top_k
from cascnet.models.base import Model
from cascnet.models.tabular.loglinear import LogLinear
from cascnet.nn.array_state import ArrayState
from cascnet.tasks.forecast import CommunityForecast, Forecast, UserRanking
from cascnet.tasks.observed import Examples, Observed
from cascnet.tasks.targets import CommunityTarget
from cascnet.tasks.targets.growth import GrowthTarget
from cascnet.tasks.targets.users import AdopterCounts, NextUserRanks
from cascnet.tasks.task import USER_TARGET_NAMES
from cascnet.utils.errors import CascnetError

if TYPE_CHECKING:
    import polars

# The bounds on the number of prefixes that are scored together.
MIN_PREFIX_CHUNK_SIZE = 8
MAX_PREFIX_CHUNK_SIZE = 256

_GRAPH_FIELDS = ("users", "ptr", "followers", "origin")


class AdoptionModel(Model):
    """Ranks the users of its training cascades and of its graph.

    A subclass defines `score_users`, and may override `fit_users`. The growth forecast is that of
    a log-linear model, unless the subclass overrides `forecast`.

    Attributes:
        score_chunk_size: The number of pairs of a prefix and a user that are scored together.
    """

    needs = ("users",)
    targets: ClassVar[tuple[str, ...]] = USER_TARGET_NAMES
    side_inputs: ClassVar[tuple[str, ...]] = ("graph",)
    score_chunk_size = 2**20

    def __init__(self) -> None:
        super().__init__()
        self.population = ArrayState()
        self.communities = CommunityRegression()
        self.line = LogLinear()

    @cached_property
    def graph(self) -> UserGraph:
        """The user graph, whose users are all that the model can rank."""
        return UserGraph(*(self.population[name] for name in _GRAPH_FIELDS))

    @property
    def activity(self) -> Array:
        """The number of training cascades that each user adopted, `[user_count]`."""
        return self.population["activity"]

    @abstractmethod
    def score_users(self, prefixes: Prefixes) -> Array:
        """Return scores that are higher for likelier adopters, `[prefix_count, user_count]`."""

    def fit_users(self, adopters: Prefixes, train: Examples) -> None:
        """Learn from the adopters of the training cascades, up to the horizon."""

    @override
    def learn(self, train: Examples, val: Examples) -> None:
        assert train.source is not None
        full_cascades = self.task.cut_at_horizon(train)
        graph = build_adoption_graph(full_cascades)
        if not len(graph):
            raise CascnetError("No event of the training cascades has a user.")
        adopters = Prefixes.from_observed(full_cascades, graph.users)
        _, adopter_indices, _ = adopters.list_known_adoptions()
        text_ids = train.source.text_users
        self.population.values = {
            **{name: getattr(graph, name) for name in _GRAPH_FIELDS},
            "names": text_ids[find_sorted_keys(graph.users, encode_ids(text_ids)) >= 0].tolist(),
            "activity": np.bincount(adopter_indices, minlength=len(graph)),
            "given": full_cascades.graph.fingerprint if full_cascades.graph else None,
        }
        vars(self).pop("graph", None)  # Drop the cached graph of an earlier call.
        self.line.learn(train, val)
        self.fit_users(adopters, train)

    @override
    def calibrate(self, train: Examples, val: Examples) -> None:
        if isinstance(self.task.prediction_target, CommunityTarget):
            self.communities.assign_communities(train.observed, self.graph)
            self.communities.fit_weights(
                self.count_community_growth(train),
                val.observed,
                self._count_community_adopters(val.observed),
                self.count_community_growth(val),
            )

    @override
    def forecast(self, observed: Observed) -> Forecast:
        return self.line.forecast(observed)

    def build_prefixes(self, observed: Observed) -> Prefixes:
        """Return the distinct adopters of each cascade, as indices into the graph's users."""
        return Prefixes.from_observed(observed, self.graph.users)

    def rank_users(self, observed: Observed, counts: Array) -> UserRanking:
        """Return up to `counts` users for each cascade, excluding those who have adopted."""
        users = []
        scores = []
        for prefix_slice, chunk in self.iter_candidate_scores(self.build_prefixes(observed)):
            for row, count in zip(chunk, counts[prefix_slice].tolist(), strict=True):
                top_users = select_top_k(row, count)
                users.append(top_users)
                scores.append(row[top_users])
        ptr = compute_offsets(np.array([len(top_users) for top_users in users], np.int64))
        user_indices = np.concatenate([np.empty(0, np.int64), *users])
        return UserRanking(Ragged(user_indices, ptr), np.concatenate([np.empty(0), *scores]))

    def rank_next_users(self, observed: Observed, max_users: int) -> NextUserRanks:
        """Rank each of the first `max_users` adopters, except the first, given the earlier ones."""
        adopters = self.build_prefixes(observed).keep_leading(max_users)
        prefixes, cascade_indices, next_users = adopters.list_proper_prefixes()
        ranks = np.empty(len(prefixes))
        for prefix_slice, scores in self.iter_candidate_scores(prefixes):
            ranks[prefix_slice] = compute_pessimistic_ranks(scores, next_users[prefix_slice])
        return NextUserRanks(
            cascade_indices, prefixes.length, ranks, next_users == UNKNOWN_USER_INDEX
        )

    def estimate_adopter_counts(
        self, observed: Observed, forecast: Forecast | None = None
    ) -> Array:
        """Return the number of adopters to predict. `forecast` is the model's own, if computed."""
        if self.task.picks == "shared":
            counts = np.ceil(self.line.forecast(observed).growth).clip(min=1)
        else:
            counts = (forecast or GrowthTarget.forecast_growth(self, observed)).growth.round()
        return counts.clip(max=len(self.graph)).astype(np.int64)

    def count_hits(self, ranking: UserRanking, examples: Examples) -> AdopterCounts:
        """Compare the predicted adopters with those who adopted after the window."""
        cascade_count = len(examples)
        user_count = len(self.graph)
        early_adopters = self.build_prefixes(examples.observed)
        late_adopters = self.build_prefixes(self.task.cut_at_horizon(examples)).drop_leading(
            early_adopters
        )
        early_cascades, _, _ = early_adopters.list_known_adoptions()
        late_cascades, late_users, _ = late_adopters.list_known_adoptions()
        predicted_pairs = ranking.users.segment_indices * user_count + ranking.users.values
        is_hit = np.isin(late_cascades * user_count + late_users, predicted_pairs)
        unknown_counts = late_adopters.length - np.bincount(late_cascades, minlength=cascade_count)
        early_counts = np.bincount(early_cascades, minlength=cascade_count)
        return AdopterCounts(
            picks=np.diff(ranking.users.ptr),
            hits=np.bincount(late_cascades[is_hit], minlength=cascade_count),
            adopters=late_adopters.length,
            candidates=user_count - early_counts + unknown_counts,
        )

    def forecast_communities(self, observed: Observed) -> CommunityForecast:
        """Forecast the growth of each cascade within each community."""
        return self.communities.forecast_growth(observed, self._count_community_adopters(observed))

    def count_community_growth(self, examples: Examples) -> Array:
        """Return the actual growth in each community, `[cascade_count, community_count]`."""
        final_counts = self.communities.count_events(self.task.cut_at_horizon(examples))
        return final_counts - self.communities.count_events(examples.observed)

    def get_user_ids(self, user_indices: Array) -> "polars.Series":
        """Return the IDs of the graph's users at `user_indices`, as the training data had them."""
        return create_user_series(self.graph.users[user_indices], self.population["names"])

    @override
    def find_known_users(self, users: Array) -> Array:
        return find_sorted_keys(self.graph.users, users) >= 0

    @override
    def list_side_inputs(self) -> tuple[str, ...]:
        side_inputs = super().list_side_inputs()
        if isinstance(self.task.prediction_target, CommunityTarget):
            return (*side_inputs, "communities")
        return side_inputs

    @override
    def check_data(self, cascades: Cascades) -> None:
        super().check_data(cascades)
        if not cascades.graph or "given" not in self.population.values:
            return
        if cascades.graph.fingerprint != self.population["given"]:
            raise CascnetError(
                f"{self.name} keeps the graph that it was trained on, and this is another. "
                "Omit the graph, or train again with it."
            )

    @override
    def report(self) -> dict[str, Any]:
        graph = self.graph
        return {
            "graph": {"origin": graph.origin, "users": len(graph), "edges": len(graph.followers)}
        }

    def iter_candidate_scores(self, prefixes: Prefixes) -> Iterator[tuple[slice, Array]]:
        """Yield chunks of `score_users`, with -inf for the users who have already adopted."""
        chunk_size = self.score_chunk_size // len(self.graph)
        chunk_size = min(max(chunk_size, MIN_PREFIX_CHUNK_SIZE), MAX_PREFIX_CHUNK_SIZE)
        for prefix_slice, chunk in prefixes.iter_chunks(chunk_size):
            scores = self.score_users(chunk)
            prefix_indices, user_indices, _ = chunk.list_known_adoptions()
            scores[prefix_indices, user_indices] = -np.inf
            yield prefix_slice, scores

    def _count_community_adopters(self, observed: Observed) -> Array:
        users = self.rank_users(observed, self.estimate_adopter_counts(observed)).users
        user_keys = self.graph.users[users.values]
        return self.communities.count_users(user_keys, users.segment_indices, len(observed))
