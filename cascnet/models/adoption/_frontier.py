"""The base class of Zheng and Wu's baselines, which greedily select followers of adopters."""

import heapq
from abc import abstractmethod
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from cascnet.data.arrays import Array, Ragged, compute_offsets, map_chunks
from cascnet.features.prefixes import Prefixes
from cascnet.models.adoption.base import AdoptionModel
from cascnet.tasks.forecast import UserRanking
from cascnet.tasks.observed import Observed
from cascnet.tasks.targets import NextUserTarget
from cascnet.utils.jit import compile_jit


class UserTraits(NamedTuple):
    """The non-negative terms of a user's score, each `[user_count]` in float64.

    A user is *exposed* if they follow at least one adopter. The score of an exposed user is
    `base_score + receptiveness * total`, where `total` sums the `persuasiveness` of the adopters
    that they follow.
    """

    base_score: Array
    receptiveness: Array
    persuasiveness: Array


class FrontierModel(AdoptionModel):
    """Ranks exposed users by their `UserTraits`. A subclass implements `compute_traits`.

    Unexposed users get negative scores, so they rank last, in the order of `base_score`.
    """

    @abstractmethod
    def compute_traits(self) -> UserTraits:
        """Return the traits of the users of `graph`."""

    @cached_property
    def traits(self) -> UserTraits:
        """The cached result of `compute_traits`."""
        return self.compute_traits()

    @cached_property
    def _unexposed_scores(self) -> Array:
        return self.traits.base_score - self.traits.base_score.max() - 1

    @override
    def score_users(self, prefixes: Prefixes) -> Array:
        scores = np.tile(self._unexposed_scores, (len(prefixes), 1))
        adopters = prefixes.ragged()
        _score_exposed_users(
            self.graph.ptr,
            self.graph.followers,
            self.traits,
            adopters.values,
            adopters.ptr,
            scores,
        )
        return scores

    @override
    def rank_users(self, observed: Observed, counts: Array) -> UserRanking:
        """Select adopters greedily: each selected user exposes their followers to later steps.

        For the target `next_user`, users are ranked once instead.
        """
        if isinstance(self.task.prediction_target, NextUserTarget):
            return super().rank_users(observed, counts)

        prefixes = self.build_prefixes(observed)
        prefix_indices, _, _ = prefixes.list_known_adoptions()
        adopter_counts = np.bincount(prefix_indices, minlength=len(prefixes))
        selected_ptr = compute_offsets(np.minimum(counts, len(self.graph) - adopter_counts))
        selected_users = np.empty(selected_ptr[-1], np.int64)
        selected_scores = np.empty(selected_ptr[-1])
        adopters = prefixes.ragged()
        fallback_order = np.argsort(-self._unexposed_scores, kind="stable")

        def select_chunk(start: int, stop: int) -> None:
            _select_greedily(
                self.graph.ptr,
                self.graph.followers,
                self.traits,
                self._unexposed_scores,
                fallback_order,
                adopters.values,
                adopters.ptr[start : stop + 1],
                selected_ptr[start : stop + 1],
                selected_users,
                selected_scores,
            )

        map_chunks(select_chunk, selected_ptr)
        return UserRanking(Ragged(selected_users, selected_ptr), selected_scores)


@compile_jit
def _score_exposed_users(
    follower_ptr: Array,
    followers: Array,
    traits: UserTraits,
    adopters: Array,
    adopter_ptr: Array,
    scores: Array,
) -> None:
    """Update `scores`, `[prefix_count, user_count]`, in place for the followers of adopters."""
    for prefix in range(len(scores)):
        for adopter in adopters[adopter_ptr[prefix] : adopter_ptr[prefix + 1]]:
            if adopter < 0:  # The adopter is not in the graph.
                continue
            for user in followers[follower_ptr[adopter] : follower_ptr[adopter + 1]]:
                scores[prefix, user] = _add_exposure(traits, scores[prefix, user], adopter, user)


@compile_jit
def _add_exposure(traits: UserTraits, score: float, adopter: int, user: int) -> float:
    """Return the `score` of `user` after one more exposure, to `adopter`."""
    influence = traits.receptiveness[user] * traits.persuasiveness[adopter]
    # At the first exposure, the base score replaces the negative score of an unexposed user.
    return max(score, traits.base_score[user]) + influence


@compile_jit
def _select_greedily(
    follower_ptr: Array,
    followers: Array,
    traits: UserTraits,
    unexposed_scores: Array,
    fallback_order: Array,
    adopters: Array,
    adopter_ptr: Array,
    selected_ptr: Array,
    selected_users: Array,
    selected_scores: Array,
) -> None:
    """Fill `selected_users` and `selected_scores` for each prefix of `selected_ptr`.

    Exposed candidates are held in a max-heap. When it is empty, the next candidate in
    `fallback_order`, which sorts all users by descending `unexposed_scores`, is selected.
    """
    scores = unexposed_scores.copy()
    # Per user, the last prefix with that event. This avoids resetting arrays for each prefix.
    exposed_in_prefix = np.full(len(scores), -1)
    adopted_in_prefix = np.full(len(scores), -1)
    for prefix in range(len(selected_ptr) - 1):
        new_adopters = adopters[adopter_ptr[prefix] : adopter_ptr[prefix + 1]]
        new_adopters = new_adopters[new_adopters >= 0]
        heap = [(0.0, np.int64(0))][:0]  # Numba infers the element type from the literal.
        fallback_index = 0
        for index in range(selected_ptr[prefix], selected_ptr[prefix + 1]):
            adopted_in_prefix[new_adopters] = prefix
            for adopter in new_adopters:
                for user in followers[follower_ptr[adopter] : follower_ptr[adopter + 1]]:
                    if adopted_in_prefix[user] == prefix:
                        continue
                    is_exposed = exposed_in_prefix[user] == prefix
                    previous_score = scores[user] if is_exposed else unexposed_scores[user]
                    scores[user] = _add_exposure(traits, previous_score, adopter, user)
                    exposed_in_prefix[user] = prefix
                    heapq.heappush(heap, (-scores[user], np.int64(user)))

            # Scores never decrease, so a user's stale entries lie below their newest one.
            while heap and adopted_in_prefix[heap[0][1]] == prefix:
                heapq.heappop(heap)
            if heap:
                negated_score, best_user = heap[0]
                selected_users[index] = best_user
                selected_scores[index] = -negated_score
            else:
                while adopted_in_prefix[fallback_order[fallback_index]] == prefix:
                    fallback_index += 1
                selected_users[index] = fallback_order[fallback_index]
                selected_scores[index] = unexposed_scores[selected_users[index]]
            new_adopters = selected_users[index : index + 1]
