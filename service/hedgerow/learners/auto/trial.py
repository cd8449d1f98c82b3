"""The trial of a newcomer inside ``auto``. ``learners.doubts`` has the rule."""

import math
from typing import Any

import numpy as np

from hedgerow.jit import Words, fields, inner, kernel, routine, rows
from hedgerow.learners import doubts, guard
from hedgerow.learners.auto import members
from hedgerow.learners.auto.bernstein import TINY
from hedgerow.learners.auto.state import EXPERT, MEMO, STATE
from hedgerow.learners.exponential import normalise, weighted_mean
from hedgerow.learners.interface import Memory, Round, Setup, starting_shares
from hedgerow.learners.losses import LOG, loss_of


@kernel
def is_open(r: Round) -> bool:
    """Whether any expert may be new or on trial."""
    return fields(r.state, STATE).settled != len(r.advice) + r.dropped


@inner
def doubt_of(r: Round, i: int, first: float) -> float:
    expert = rows(r.experts, EXPERT)[i]
    return expert.doubt if expert.share else max(expert.doubt, first)


@routine
def trusted_range(r: Round, blend: float) -> tuple[float, float]:
    """That of the blend, and of the advice that was heard and is not much doubted."""
    advice, first, low, high = guard.heard(r), doubts.first_doubt(guard.learned(r)), blend, blend
    for i in range(len(advice)):
        if doubt_of(r, i, first) <= doubts.SLIGHT:
            low, high = min(low, advice[i]), max(high, advice[i])  # A sleeper's NaN changes nothing.
    return low, high


@routine
def restrain(r: Round, blend: float) -> float:
    """Lower the weights of the experts on trial, and return the blend under the new weights."""
    first, changed = doubts.first_doubt(guard.learned(r)), False
    for i in range(len(r.advice)):
        doubt = doubt_of(r, i, first)
        if doubt and r.weights[i]:
            r.weights[i], changed = r.weights[i] * doubts.say(doubt), True
    if not changed:
        return blend
    normalise(r.weights)
    return weighted_mean(r.weights, guard.heard(r))


@routine
def learn(r: Round, regrets: Words, label: float) -> None:
    """Admit the newcomers, and judge the experts on trial by the believed label."""
    state, experts, advice = fields(r.state, STATE), rows(r.experts, EXPERT), guard.heard(r)
    first, step = doubts.first_doubt(guard.learned(r)), doubts.fixed_step(guard.learned(r))
    members.admit(r, regrets, first)
    loss, blend, least = members.working_loss(r), fields(r.memo, MEMO).blend, members.least_deficit(r)
    nat = state.mean_weight if loss == LOG else 2 * state.mean_loss  # The weighted loss that counts as one nat.
    if loss == LOG:  # Where one outcome is rare, a label says little.
        step *= min(2 * state.mean_loss / nat, 1.0)
    state.settled, has_new_leader = r.dropped, False
    for i in range(len(experts)):
        expert = experts[i]
        if expert.doubt and not math.isnan(advice[i]):
            tried = blend + doubts.full_weight(r.weights[i], expert.doubt) * (advice[i] - blend)
            gain = r.weight * (loss_of(loss, r.quantile, blend, label) - loss_of(loss, r.quantile, tried, label))
            expert.doubt = doubts.judged(expert.doubt, gain / (nat + TINY), step, first)
            has_new_leader |= expert.doubt == 0 and expert.deficit <= least
        state.settled += expert.share != 0 and expert.doubt == 0
    if has_new_leader:  # What the past says about whom to trust is out of date.
        members.shorten_memory(r)


def start(setup: Setup, memory: Memory, weights: Words) -> None:
    """Start from these weights by putting the lighter experts on trial. Unlike a low prior, that wears off."""
    says = starting_shares(weights) / memory.accounts["prior"]
    memory.experts.view(EXPERT)["doubt"] = np.log(says.max() / says)


@kernel
def has_description(r: Round) -> float:
    return 1.0 if r.rounds and is_open(r) else 0.0


def describe(setup: Setup, memory: Memory) -> dict[str, Any]:
    state, experts = memory.records(STATE, EXPERT)
    is_doubted = (experts["doubt"] > 0) | ((experts["share"] == 0) & (memory.rounds > state["held"]))
    return doubts.on_trial(memory, is_doubted & (experts["regret"] <= state["threshold"]))  # The net follows the rest.
