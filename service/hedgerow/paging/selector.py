"""The selector: fixed share over the policies, whose losses are their misses, and a margin against flapping.

Time is cut into rounds, a thirty-second of the cache size each, and epochs, about one cache size each. After every
round, fixed share updates the weights. Misses differ by chance about as much as the square root of the cache size, so
that is its temperature.

A cache that switches gets the new policy's hits only after it has loaded that policy's pages, which takes about an
epoch. A lead won in one burst, such as a scan that happened to be cached, is over by then, and chasing it throws away
pages that the old policy was about to hit. So weight alone is not enough. A challenger must also have won steadily:
over some run of recent epochs, its savings must exceed ``STEADINESS`` times their root sum of squares, which fewer
than three epochs cannot do. Or it must have stayed ahead in weight for ``PATIENCE`` epochs.
"""

import math
from typing import Any

import numpy as np

from hedgerow.jit import kernel, record, span
from hedgerow.learners.experts.fixed_share import share
from hedgerow.paging.policies import FIRST, POLICIES, number_of

COUNT = len(POLICIES)
ROUNDS_PER_EPOCH = 32
SHORTEST_ROUND = 16
EPOCHS = 32  # How many are remembered.

TEMPERATURE = 0.5  # 1 / eta, in square roots of the cache size
ALPHA = 0.002
MARGIN = 1.2  # A challenger's weight over the leader's.
STEADINESS = 1.6
PATIENCE = 5
HEAD_START = 4  # The first leader's weight over each other policy's.

_BY_POLICY = (float, COUNT)
SELECTOR = record(
    round_length=int,
    epoch_rounds=int,
    eta=float,
    rounds=int,
    leader=int,
    switches=int,
    weights=_BY_POLICY,
    prior=_BY_POLICY,
    losses=(float, COUNT + 1),  # In this round. The follower's come last, and are kept only for reports.
    rounds_ahead=_BY_POLICY,
    epochs=(float, (EPOCHS, COUNT + 1)),  # A ring of each epoch's losses.
)


def start(selector: Any, size: int) -> None:
    """Set up a zeroed ``SELECTOR`` record for caches of ``size`` pages."""
    selector["round_length"] = max(SHORTEST_ROUND, size // ROUNDS_PER_EPOCH)
    selector["epoch_rounds"] = max(1, round(size / selector["round_length"]))
    selector["eta"] = 1 / (TEMPERATURE * math.sqrt(size))
    selector["leader"] = number_of(FIRST)
    trust = np.array([policy.trust for policy in POLICIES])
    selector["prior"] = trust / trust.sum()
    weights = np.ones(COUNT)
    weights[selector["leader"]] = HEAD_START
    selector["weights"] = weights / weights.sum()


@kernel
def epoch_place(selector: Any) -> int:
    """Where in the ring the current epoch is."""
    return selector.rounds // selector.epoch_rounds % EPOCHS


@kernel
def _wins_steadily(selector: Any, challenger: int) -> bool:
    saved, squares, now = 0.0, 0.0, epoch_place(selector)
    for back in range(EPOCHS):
        place = (now - back) % EPOCHS
        saving = selector.epochs[place, selector.leader] - selector.epochs[place, challenger]
        saved += saving
        squares += saving * saving
        if saved > 0 and saved * saved > STEADINESS**2 * squares:
            return True
    return False


@kernel
def end_round(selector: Any) -> bool:
    """Learn from ``selector.losses``, and clear them. Returns whether the leader has changed."""
    weights, place = selector.weights, epoch_place(selector)
    share(weights, span(selector.losses, 0, COUNT), selector.prior, selector.eta, ALPHA)
    for policy in range(COUNT + 1):
        selector.epochs[place, policy] += selector.losses[policy]
        selector.losses[policy] = 0

    best = selector.leader
    for policy in range(COUNT):
        ahead = weights[policy] > MARGIN * weights[selector.leader]
        selector.rounds_ahead[policy] = selector.rounds_ahead[policy] + 1 if ahead else 0
        if ahead and weights[policy] > weights[best]:
            waited = selector.rounds_ahead[policy] > PATIENCE * selector.epoch_rounds
            if waited or _wins_steadily(selector, policy):
                best = policy

    changed = best != selector.leader
    selector.leader = best
    selector.switches += changed
    selector.rounds += 1
    if changed:
        for policy in range(COUNT):
            selector.rounds_ahead[policy] = 0
    if selector.rounds % selector.epoch_rounds == 0:
        for policy in range(COUNT + 1):
            selector.epochs[epoch_place(selector), policy] = 0
    return changed
