"""Exponential weights, the core that most learners share.

Learners keep each expert's regret R_i rather than its loss. A sleeper is charged the learner's own loss, so its
regret stands still, and an expert that joins late is one that has slept until now.

For priors p_i that sum to 1, the potential ln(sum p_i exp(eta R_i)) / eta starts at 0, does not grow when eta falls,
and grows in one round by at most the mixability gap. So, for any rates that never rise,

    R_i <= ln(1 / p_i) / eta + (the sum of the gaps),

and Hoeffding's lemma limits a gap to eta r^2 / 8, where r is the range of the round's losses. A round's weight
scales its losses. An expert that is dropped is one that sleeps from then on, so its prior still counts.
"""

import math
from typing import Any

import numpy as np

from hedgerow.jit import Words, kernel, record
from hedgerow.learners.checks import within_limits
from hedgerow.learners.interface import Memory, Round, Setup, copy_row, keeps_bound
from hedgerow.learners.losses import loss_of

EXPERT = record(regret=float)  # It is one word, so kernels read ``Round.experts`` as the regrets.


@kernel
def exponentiate(scores: Words, rate: float) -> None:
    """Replace each score by exp(rate * (score - the best score)), and NaN by 0. The rate may be infinite."""
    best = -math.inf
    for score in scores:
        if score > best:
            best = score
    for i in range(len(scores)):
        behind = scores[i] - best
        scores[i] = math.exp(rate * behind) if behind < 0 else 1.0 if behind == 0 else 0.0


@kernel
def normalise(weights: Words) -> None:
    total = 0.0
    for weight in weights:
        total += weight
    for i in range(len(weights)):
        weights[i] /= total


@kernel
def weighted_mean(weights: Words, advice: Words) -> float:
    """The mean of the advice that has weight. Rounding never takes it outside the range of that advice."""
    mean, low, high = 0.0, math.inf, -math.inf
    for i in range(len(advice)):
        if weights[i] > 0:
            mean += weights[i] * advice[i]
            low, high = min(low, advice[i]), max(high, advice[i])
    return min(max(mean, low), high)


@kernel
def follow(r: Round, regrets: Words, rate: float) -> float:
    """Weigh the awake experts by prior * exp(rate * regret), and return the mean of their advice."""
    for i in range(len(r.advice)):
        r.weights[i] = math.nan if math.isnan(r.advice[i]) else regrets[i]
    exponentiate(r.weights, rate)
    for i in range(len(r.advice)):
        r.weights[i] *= r.accounts[i].prior
    normalise(r.weights)
    return weighted_mean(r.weights, r.advice)


@kernel
def add_regrets(r: Round, regrets: Words, label: float, prediction: float) -> float:
    """Add this round to the regrets of the awake experts, and return the range of their weighted losses."""
    own = loss_of(r.loss, r.quantile, prediction, label)
    low, high = math.inf, -math.inf
    for i in range(len(r.losses)):
        if not math.isnan(r.losses[i]):
            regrets[i] += r.weight * (own - r.losses[i])
            low, high = min(low, r.losses[i]), max(high, r.losses[i])
    return r.weight * (high - low)


@kernel
def squared(spread: float) -> float:
    """The square, rounded up where it would underflow, as a bound that rests on it must not become 0."""
    return max(spread * spread, 1e-300) if spread else 0.0


@kernel
def prior_mass(r: Round) -> float:
    """The sum of the priors of the present experts."""
    total = 0.0
    for account in r.accounts:
        total += account.prior
    return total


@kernel
def complexity(r: Round) -> float:
    """ln(1 / p_i) for the expert with the least prior: ln d when the prior is uniform."""
    least = math.inf
    for account in r.accounts:
        least = min(least, account.prior)
    return math.log((prior_mass(r) + r.dropped_prior) / least) if len(r.accounts) else 0.0


@kernel
def log_experts(r: Round) -> float:
    """ln d for tuning a rate. It never falls, and is never 0, as a lone expert may get company."""
    return math.log(max(len(r.accounts) + r.dropped, 2))


def hooks(layout: np.dtype[Any], retunes: bool = True) -> dict[str, Any]:
    """The fields of ``Learner`` that all these learners share. Their state has a ``temperature``, which is 1 / eta."""

    def inherit(setup: Setup, memory: Memory, heir: int, source: int) -> float:
        """A copy of an expert at most doubles the sum in the potential, and its regret does not start at 0."""
        copy_row(setup, memory, heir, source)
        state, experts = memory.records(layout, EXPERT)
        return float(state["temperature"] * math.log(2) + max(-experts["regret"][heir], 0.0))

    def retune(old: Setup, new: Setup, memory: Memory) -> bool:
        """Under any rate and prior the potential is at most the largest regret, so the argument can go on from that."""
        state, experts = memory.records(layout, EXPERT)
        state["gaps"] = experts["regret"].max(initial=state["gaps"])
        if old.parameters != new.parameters:
            state["temperature"] = 0.0
        return True

    shared = {"weighs": True, "drop": keeps_bound, "inherit": inherit, "check": within_limits(layout, EXPERT)}
    return shared | {"retune": retune} if retunes else shared
