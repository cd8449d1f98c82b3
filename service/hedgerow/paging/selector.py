"""The selector: fixed share over the policies, whose losses are their misses, and rules for when the leader changes.

Time is cut into *rounds*, a thirty-second of the cache size each, and *epochs*, about one cache size each. After every
round, fixed share updates the weights. Misses differ by chance about as much as the square root of the cache size.
That amount, the *noise*, is the unit of its temperature.

A cache that switches gets the new policy's hits only after it has loaded that policy's pages, which takes about an
epoch. A lead won in one burst, such as a scan that happened to be cached, is over by then, and chasing it throws away
pages that the old policy was about to hit. So a challenger that is ahead in weight leads only if one of these holds:

- It has won steadily. Over some run of recent epochs, its savings exceed ``STEADINESS`` times their root sum of
  squares, which fewer than three epochs cannot do. More is asked of it if its long-run record is the worse one.
- It has stayed ahead for ``PATIENCE`` epochs.
- It is the *fallback*, and following has cost more than LRU in the long run.

A policy that does not adapt, such as LFU, can look best for long and then lose much at once. LHD learns most of what
such a policy knows, so beside LHD it may lead only if its long-run record is clearly the best.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.jit import Words, fields, kernel, record, span
from hedgerow.learners.experts.fixed_share import share
from hedgerow.paging.curve import POINTS
from hedgerow.paging.policy import Policy

ROUNDS_PER_EPOCH = 32
SHORTEST_ROUND = 16
EPOCHS = 32  # How many are remembered. The long-run record fades over as many.

TEMPERATURE = 0.35  # 1 / eta, in units of noise
ALPHA = 0.002
MARGIN = 1.2  # A challenger's weight over the leader's.
STEADINESS, STEADINESS_WITH_WORSE_RECORD = 1.6, 2.0
PATIENCE = 12
HARM = 0.5  # The loss against LRU, in units of noise, that calls for the fallback.
CLEAR_LEAD = 0.04  # The share of misses that a policy which does not adapt must save over all that do.
HEAD_START = 4  # The first leader's weight over each other policy's.

# Each of these roles goes to the first policy named that is a candidate. LIRS leads until there is evidence because it
# keeps its first pages, which is what a loop needs. With sizes, favouring small pages is worth more than that.
FIRST = ("LIRS", "S3-FIFO", "LHD", "ARC", "LRU", "allkeys-lru")
FIRST_WITH_SIZES = ("LHD", "GDSF", *FIRST)
_BASELINE = ("LRU", "allkeys-lru")
_FALLBACK = ("ARC", *_BASELINE)

# Misses and missed bytes are counted in columns: one for each shadow, and then these.
MOST_SHADOWS = 24
FOLLOWER, REQUESTS, CURVE_REQUESTS, CURVE = range(MOST_SHADOWS, MOST_SHADOWS + 4)
COLUMNS = CURVE + POINTS
MISSES, BYTES = range(2)

# What is stored: once, and for each column.
OVERALL = {"served": int, "round_left": int, "epoch_round": int, "epoch": int, "switches": int, "followed": (float, 2)}
OVERALL |= {"round_length": int, "epoch_rounds": int, "noise": (float, 2)}
BY_COLUMN = {
    "epochs": (float, (COLUMNS, EPOCHS, 2)),  # A ring.
    "earlier": (float, (COLUMNS, 2)),  # The sum of the epochs that have left the ring.
    "losses": (float, (COLUMNS, 2)),  # In this round.
    "long_run": (float, (COLUMNS, 2)),  # `followed` is the same for whichever policy led.
    "weights": (float, COLUMNS),
    "rounds_ahead": (float, COLUMNS),
    "led": (float, COLUMNS),  # For how many accesses.
}
SELECTOR = record(
    **OVERALL,
    **BY_COLUMN,
    leader=int,
    candidates=int,
    objective=int,
    baseline=int,  # Or -1, as is the fallback.
    fallback=int,
    prior=(float, COLUMNS),
    adapts=(int, COLUMNS),
    scratch=(float, COLUMNS),
)


def first_of(names: Sequence[str], candidates: Sequence[Policy]) -> int:
    """The place of the first name that is among the candidates, or -1."""
    places = {policy.name: place for place, policy in enumerate(candidates)}
    return next((places[name] for name in names if name in places), -1)


def start(selector: Any, candidates: Sequence[Policy], sized: bool, objective: int) -> None:
    """Set up a zeroed ``SELECTOR`` record. ``set_scale`` must follow."""
    count, by_size = len(candidates), sized and objective == MISSES
    selector["candidates"], selector["objective"] = count, objective
    selector["leader"] = max(0, first_of(FIRST_WITH_SIZES if by_size else FIRST, candidates))
    selector["baseline"], selector["fallback"] = first_of(_BASELINE, candidates), first_of(_FALLBACK, candidates)
    selector["adapts"][:count] = [policy.adapts or first_of(["LHD"], candidates) < 0 for policy in candidates]
    trust, weights = np.array([policy.trust for policy in candidates]), np.ones(count)
    weights[selector["leader"]] = HEAD_START
    selector["prior"][:count], selector["weights"][:count] = trust / trust.sum(), weights / weights.sum()


def set_scale(selector: Any, pages: int, mean_size: float = 1.0) -> None:
    """Fit the rounds and the noise to a cache of so many pages. A round that has begun keeps its length."""
    selector["round_length"] = max(SHORTEST_ROUND, pages // ROUNDS_PER_EPOCH)
    selector["epoch_rounds"] = max(1, round(pages / selector["round_length"]))
    selector["round_left"] = selector["round_left"] or selector["round_length"]
    selector["noise"] = math.sqrt(pages), math.sqrt(pages) * mean_size


@kernel
def count(selector: Any, column: int, misses: float, missed_bytes: float) -> None:
    """Add to a column, in this round."""
    place = selector.epoch % EPOCHS
    selector.losses[column, MISSES] += misses
    selector.losses[column, BYTES] += missed_bytes
    selector.epochs[column, place, MISSES] += misses
    selector.epochs[column, place, BYTES] += missed_bytes


@kernel
def sums(state: Words, measure: int) -> Words:
    """Of a ``SELECTOR``: each column's sum over the epochs remembered, and in a second row its sum since the start."""
    selector, both = fields(state, SELECTOR), np.zeros((2, COLUMNS))
    for column in range(COLUMNS):
        for place in range(EPOCHS):
            both[0, column] += selector.epochs[column, place, measure]
        both[1, column] = both[0, column] + selector.earlier[column, measure]
    return both


@kernel
def _wins_steadily(selector: Any, challenger: int) -> bool:
    leader, objective, saved, squares = selector.leader, selector.objective, 0.0, 0.0
    worse = selector.long_run[challenger, objective] >= selector.long_run[leader, objective]
    needed = STEADINESS_WITH_WORSE_RECORD if worse else STEADINESS
    for back in range(EPOCHS):
        place = (selector.epoch - back) % EPOCHS
        saving = selector.epochs[leader, place, objective] - selector.epochs[challenger, place, objective]
        saved += saving
        squares += saving * saving
        if saved > 0 and saved * saved > needed * needed * squares:
            return True
    return False


@kernel
def _is_needed_as_fallback(selector: Any, challenger: int) -> bool:
    if challenger != selector.fallback or selector.baseline < 0:
        return False
    objective, long_run = selector.objective, selector.long_run
    lru = long_run[selector.baseline, objective]
    harmed = selector.followed[objective] - lru > HARM * selector.noise[objective]
    return harmed and long_run[challenger, objective] <= lru < long_run[selector.leader, objective]


@kernel
def _may_lead(selector: Any, challenger: int) -> bool:
    if not selector.adapts[challenger]:
        own = selector.long_run[challenger, selector.objective]
        for policy in range(selector.candidates):
            if selector.adapts[policy] and own >= (1 - CLEAR_LEAD) * selector.long_run[policy, selector.objective]:
                return False
    waited = selector.rounds_ahead[challenger] > PATIENCE * selector.epoch_rounds
    return waited or _is_needed_as_fallback(selector, challenger) or _wins_steadily(selector, challenger)


@kernel
def _learn(selector: Any) -> None:
    candidates, kept = selector.candidates, 1 - 1 / (EPOCHS * selector.epoch_rounds)
    for measure in range(2):
        selector.followed[measure] = kept * selector.followed[measure] + selector.losses[selector.leader, measure]
        for policy in range(candidates):
            long_run = kept * selector.long_run[policy, measure] + selector.losses[policy, measure]
            selector.long_run[policy, measure] = long_run if long_run > 1e-9 else 0.0  # Subnormals would be slow.
        selector.followed[measure] *= selector.followed[measure] > 1e-9
    for policy in range(candidates):
        selector.scratch[policy] = selector.losses[policy, selector.objective]
    eta = 1 / (TEMPERATURE * selector.noise[selector.objective])
    weights, losses = span(selector.weights, 0, candidates), span(selector.scratch, 0, candidates)
    share(weights, losses, span(selector.prior, 0, candidates), eta, ALPHA)
    for column in range(COLUMNS):
        selector.losses[column, MISSES] = selector.losses[column, BYTES] = 0


@kernel
def _end_epoch(selector: Any) -> None:
    selector.epoch, selector.epoch_round = selector.epoch + 1, 0
    place = selector.epoch % EPOCHS
    for column in range(COLUMNS):
        for measure in range(2):
            selector.earlier[column, measure] += selector.epochs[column, place, measure]
            selector.epochs[column, place, measure] = 0


@kernel
def end_round(selector: Any) -> bool:
    """Learn from the round's losses, and begin another. Returns whether the leader has changed."""
    _learn(selector)
    weights, best = selector.weights, selector.leader
    for policy in range(selector.candidates):
        ahead = weights[policy] > MARGIN * weights[selector.leader]
        selector.rounds_ahead[policy] = selector.rounds_ahead[policy] + 1 if ahead else 0
        if ahead and weights[policy] > weights[best] and _may_lead(selector, policy):
            best = policy

    changed = best != selector.leader
    if changed:
        selector.leader = best
        selector.switches += 1
        for policy in range(selector.candidates):
            selector.rounds_ahead[policy] = 0
    selector.round_left = selector.round_length
    selector.epoch_round += 1
    if selector.epoch_round >= selector.epoch_rounds:
        _end_epoch(selector)
    return changed
