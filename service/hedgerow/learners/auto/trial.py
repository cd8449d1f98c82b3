"""The trial of a newcomer inside ``auto``: an expert that joins late has little say until labels support it.

The members weigh a newcomer like any other expert, and so learn what it deserves. But in the prediction its weight is
multiplied by exp(-doubt). Each label lowers the doubt by the log likelihood ratio of the prediction with the newcomer's
full weight, against the prediction as it was. It also lowers it by a fixed step, so that the trial of a harmless
newcomer ends too. One whose weight would do harm stays on trial.
"""

import math
from typing import Any

import numpy as np

from hedgerow.jit import Words, compiled, fields, kernel, rows
from hedgerow.learners import guard
from hedgerow.learners.auto import members
from hedgerow.learners.auto.bernstein import TINY
from hedgerow.learners.auto.state import EXPERT, MEMO, STATE
from hedgerow.learners.exponential import normalise, weighted_mean
from hedgerow.learners.interface import Memory, Round, Setup, starting_shares
from hedgerow.learners.losses import LOG, loss_of

MOST_DOUBT = 7.0  # The weight is then about a thousandth of what the members give.
SHORTEST, LONGEST = 50, 1000  # Labels that clear the most doubt with no evidence: as many as the tenant has learned.
STRONGEST = 1.0  # The most doubt that one label can clear.


@kernel
def is_open(r: Round) -> bool:
    """Whether any expert may be new or on trial."""
    return fields(r.state, STATE).settled != len(r.advice) + r.dropped


@kernel
def first_doubt(r: Round) -> float:
    """A newcomer's. There is none while the others are as new."""
    return min(2 * math.log1p(guard.learned(r)), MOST_DOUBT)


@compiled(_nrt=False, no_cpython_wrapper=True)
def restrain(r: Round, blend: float) -> float:
    """Lower the weights of the experts on trial, and return the blend under the new weights."""
    experts, first, changed = rows(r.experts, EXPERT), first_doubt(r), False
    for i in range(len(experts)):
        doubt = experts[i].doubt if experts[i].share else max(experts[i].doubt, first)
        if doubt and r.weights[i]:
            r.weights[i], changed = r.weights[i] * math.exp(-min(doubt, 100.0)), True
    if not changed:
        return blend
    normalise(r.weights)
    return weighted_mean(r.weights, guard.heard(r))


@compiled(_nrt=False, no_cpython_wrapper=True)
def learn(r: Round, regrets: Words, label: float) -> None:
    """Admit the newcomers, and judge the experts on trial by the believed label."""
    state, experts, advice, first = fields(r.state, STATE), rows(r.experts, EXPERT), guard.heard(r), first_doubt(r)
    members.admit(r, regrets, first)
    loss, blend, least = members.working_loss(r), fields(r.memo, MEMO).blend, members.least_deficit(r)
    nat = state.mean_weight if loss == LOG else 2 * state.mean_loss  # The weighted loss that counts as one nat.
    step = MOST_DOUBT / min(max(guard.learned(r), SHORTEST), LONGEST)
    if loss == LOG:  # Where one outcome is rare, a label says little.
        step *= min(2 * state.mean_loss / nat, 1.0)
    state.settled, has_new_leader = r.dropped, False
    for i in range(len(experts)):
        expert = experts[i]
        if expert.doubt and not math.isnan(advice[i]):
            full = r.weights[i] / (r.weights[i] + (1 - r.weights[i]) * math.exp(-min(expert.doubt, 100.0)))
            tried = blend + min(full, 1.0) * (advice[i] - blend)
            gain = r.weight * (loss_of(loss, r.quantile, blend, label) - loss_of(loss, r.quantile, tried, label))
            doubt = expert.doubt - min(gain / (nat + TINY), STRONGEST)
            expert.doubt = max(min(doubt, max(expert.doubt, first)) - step, 0.0)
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
    doubted = np.flatnonzero(is_doubted & (experts["regret"] <= state["threshold"]))  # The net follows any above it.
    return {"on_trial": [memory.names[i] for i in doubted.tolist()]} if len(doubted) else {}
