"""Propagation of traits and predicted adoption times from the adopters to all other users."""

import numpy as np

from cascnet.data.arrays import Array
from cascnet.models.adoption.spatiotemporal_svd.decomposition import PERSUASIVENESS, RECEPTIVENESS
from cascnet.utils.jit import compile_jit

# The ratio of a child's trait to its parent's, if no observed edge provides an estimate.
DEFAULT_DECAY = 0.5
# The trait of a root, if no adopter has one.
DEFAULT_ROOT_TRAIT = 0.5
# The upper bound on the ratio of a follower's weight to the sender's, since reacting takes time.
MAX_WEIGHT_RATIO = 0.5

_NO_PARENT = -1
_UNVISITED = -2


@compile_jit
def impute_traits(
    follower_ptr: Array,
    followers: Array,
    adopters: Array,
    adopter_traits: Array,
    historical_traits: Array,
) -> Array:
    """Return the traits of all users, `[2, user_count]`.

    Each trait is the first nonzero value among the user's entry in `adopter_traits`, their entry in
    `historical_traits`, and the decayed trait of their parent in the shortest-path tree. It is 0
    for users who are unreachable from the adopters.

    Args:
        follower_ptr, followers: The follower graph in CSR format.
        adopters: User indices in order of adoption, `[adopter_count]`.
        adopter_traits: The traits from this cascade's decomposition, `[2, adopter_count]`.
        historical_traits: The mean traits in the training cascades, `[2, user_count]`.
    """
    parents, visit_order = _build_shortest_path_forest(follower_ptr, followers, adopters)
    traits = np.zeros((2, len(parents)))
    for row in range(2):
        values = traits[row]
        values[adopters] = adopter_traits[row]
        ratios = [
            values[user] / values[parents[user]]
            for user in adopters
            if parents[user] >= 0 and values[user] > 0 and values[parents[user]] > 0
        ]
        decay = min(np.median(np.array(ratios)), 1.0) if ratios else DEFAULT_DECAY
        nonzero_values = adopter_traits[row][adopter_traits[row] > 0]
        root_value = nonzero_values.mean() if len(nonzero_values) else DEFAULT_ROOT_TRAIT
        for user in visit_order:
            inherited_value = values[parents[user]] * decay if parents[user] >= 0 else root_value
            values[user] = values[user] or historical_traits[row, user] or inherited_value
    return traits


@compile_jit
def _build_shortest_path_forest(
    follower_ptr: Array, followers: Array, adopters: Array
) -> tuple[Array, Array]:
    """Search breadth-first from the first adopter, then from each adopter not yet visited.

    Returns:
        The parent of each user, `[user_count]`, and the visited users in order of their visits.
    """
    user_count = len(follower_ptr) - 1
    parents = np.full(user_count, _UNVISITED)
    queue = np.empty(user_count, np.int64)
    head = 0
    tail = 0
    for root in adopters:
        if parents[root] != _UNVISITED:
            continue
        parents[root] = _NO_PARENT
        queue[tail] = root
        tail += 1
        while head < tail:
            parent = queue[head]
            head += 1
            for edge in range(follower_ptr[parent], follower_ptr[parent + 1]):
                user = followers[edge]
                if parents[user] == _UNVISITED:
                    parents[user] = parent
                    queue[tail] = user
                    tail += 1
    return parents, queue[:tail]


@compile_jit
def propagate_weights(
    follower_ptr: Array, followers: Array, adopters: Array, traits: Array, output: Array
) -> None:
    """Compute the weight of each user's predicted adoption time, as a widest-path problem.

    An edge's weight is the sender's persuasiveness times the follower's receptiveness. A user's
    weight is the minimum edge weight on their best path from an adopter, and at most
    `MAX_WEIGHT_RATIO` times the weight of the previous user on that path.

    Args:
        follower_ptr, followers: The follower graph in CSR format.
        adopters: User indices, `[adopter_count]`. Their weights are infinite.
        traits: Persuasiveness and receptiveness, `[2, user_count]`.
        output: Receives the weights, `[user_count]`. It must be zero on entry.
    """
    # Each hop at least halves a weight, so few users enter this circular FIFO queue twice.
    user_count = len(output)
    queue = np.empty(user_count, np.int64)
    is_queued = np.zeros(user_count, np.bool_)
    head = 0
    tail = len(adopters)
    queue[:tail] = adopters
    output[adopters] = np.inf
    while head < tail:
        sender = queue[head % user_count]
        head += 1
        is_queued[sender] = False
        max_weight = MAX_WEIGHT_RATIO * output[sender]
        persuasiveness = traits[PERSUASIVENESS, sender]
        for edge in range(follower_ptr[sender], follower_ptr[sender + 1]):
            user = followers[edge]
            weight = min(max_weight, persuasiveness * traits[RECEPTIVENESS, user])
            if weight > output[user]:
                output[user] = weight
                if not is_queued[user]:
                    queue[tail % user_count] = user
                    is_queued[user] = True
                    tail += 1
