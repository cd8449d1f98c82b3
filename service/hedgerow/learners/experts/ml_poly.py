"""ML-Poly (Gaillard, Stoltz and van Erven 2014): polynomial weights, with a learning rate for each expert.

It runs on linearised losses, so it competes with the best fixed mix. An expert with regret R_i gets weight in
proportion to prior_i eta_i max(R_i, 0), where 1 / eta_i = B + V_i, V_i sums its squared regrets, and B is the largest
squared regret of any round.

The potential sum(prior_i eta_i max(R_i, 0)^2) grows in a round by at most sum(prior_i eta_i r_i^2). With P the total
of that growth, which is of order d ln T,

    regret against i <= sqrt(P (B + V_i) / prior_i).

>>> from hedgerow import Predictor
>>> Predictor("ml-poly").run([[60_000, 70_000]] * 200, [67_500] * 200)[-1].round().item()
67500.0
"""

import math

from hedgerow.jit import Words, fields, kernel, record, rows
from hedgerow.learners import guard, guarded
from hedgerow.learners.checks import within_limits
from hedgerow.learners.interface import Memory, Round, Setup
from hedgerow.learners.medians import extremes

STATE = record(**guard.GUARD_FIELDS, peak=float, growth=float)
EXPERT = record(**guard.WATCH_FIELDS, regret=float, squares=float)


@kernel
def combine(r: Round) -> float:
    peak, experts = fields(r.state, STATE).peak, rows(r.experts, EXPERT)
    for i in range(len(experts)):
        r.weights[i] = experts[i].regret / (peak + experts[i].squares) if experts[i].regret > 0 and peak else 0.0
    return guarded.mix(r)


@kernel
def update(r: Round, regrets: Words) -> None:
    state, experts = fields(r.state, STATE), rows(r.experts, EXPERT)
    low, high = extremes(regrets)
    peak = max(state.peak, low**2, high**2)
    if peak == 0:
        return
    allowed = actual = 0.0  # The theorem is loose when the scale jumps, so the actual growth caps it.
    for i in range(len(experts)):
        expert, prior, step = experts[i], r.accounts[i].prior, regrets[i]
        before, after = max(expert.regret, 0.0), max(expert.regret + step, 0.0)
        old_rate, new_rate = 1 / (state.peak + expert.squares), 1 / (peak + expert.squares + step**2)
        allowed += prior * (old_rate * step**2 if before else new_rate * after**2)
        actual += prior * (new_rate * after**2 - (old_rate * before**2 if before else 0.0))
        expert.regret += step
        expert.squares += step**2
    state.peak = peak
    state.growth += min(allowed, max(actual, 0.0))


@kernel
def theorem(r: Round) -> float:
    state, experts, widest = fields(r.state, STATE), rows(r.experts, EXPERT), 0.0
    for i in range(len(experts)):
        widest = max(widest, math.sqrt(state.peak + experts[i].squares) / math.sqrt(r.accounts[i].prior))
    return math.sqrt(state.growth) * widest


def inherit(setup: Setup, memory: Memory, heir: int, source: int) -> float:
    """The heir is a copy of its source, so the potential grows by that one's term."""
    guarded.copy_expert(setup, memory, heir, source)
    state, experts = memory.records(STATE, EXPERT)
    copy, prior = experts[heir], memory.accounts["prior"][heir]
    if state["peak"]:
        state["growth"] += prior * max(copy["regret"], 0.0) ** 2 / (state["peak"] + copy["squares"])
    return max(-float(copy["regret"]), 0.0)


ML_POLY = guarded.guarded_learner(
    combine=combine,
    update=update,
    theorem=theorem,
    linearised=True,
    shape=lambda _: guarded.shape(STATE, EXPERT),
    inherit=inherit,
    check=within_limits(STATE, EXPERT),
)
