"""Bernstein online aggregation (Wintenberger 2017): exponential weights that charge each expert for its variance.

It runs on linearised losses. Expert i gets weight in proportion to prior_i eta_i exp(eta_i S_i), where S_i sums
r_i - eta_i r_i^2 over its regrets r_i. The rate is eta_i = min(1 / 2B, sqrt(ln d / V_i)), where V_i sums the r_i^2 and
B is the largest regret of any round.

As exp(x - x^2) <= 1 + x, the potential W = sum(prior_i exp(eta_i S_i)) grows only when rates fall, by at most
prior_i (1 - new eta_i / old eta_i) each time. So

    regret against i <= ln(W / prior_i) / eta_i + sum(eta_i r_i^2) + B,

which is of order sqrt(V_i ln d).

>>> from hedgerow import Predictor
>>> Predictor("boa").run([[60_000, 70_000]] * 200, [67_500] * 200)[-1].round().item()
67500.0
"""

import math

from hedgerow.jit import Words, fields, kernel, record, rows
from hedgerow.learners import guard, guarded
from hedgerow.learners.checks import within_limits
from hedgerow.learners.exponential import exponentiate, log_experts, prior_mass
from hedgerow.learners.interface import Memory, Round, Setup
from hedgerow.learners.ranges import fit_within

STATE = record(**guard.GUARD_FIELDS, peak=float, growth=float)
EXPERT = record(**guard.WATCH_FIELDS, regret=float, squares=float, charges=float, temperature=float)  # 1 / eta


@kernel
def combine(r: Round) -> float:
    peak, experts, advice = fields(r.state, STATE).peak, rows(r.experts, EXPERT), guard.heard(r)
    for i in range(len(experts)):
        score = (experts[i].regret - experts[i].charges) / max(experts[i].temperature, 2 * peak) if peak else 0.0
        r.weights[i] = math.nan if math.isnan(advice[i]) else score
    exponentiate(r.weights, 1.0)
    for i in range(len(experts)):
        r.weights[i] *= peak / max(experts[i].temperature, 2 * peak) if peak else 1.0
    return guarded.mix(r)


@kernel
def update(r: Round, regrets: Words) -> None:
    state, experts, log_d = fields(r.state, STATE), rows(r.experts, EXPERT), log_experts(r)
    peak = fit_within(regrets, state.peak)
    if peak == 0:
        return
    for i in range(len(experts)):
        expert, step = experts[i], regrets[i]
        played = max(expert.temperature, 2 * (state.peak or peak))
        expert.regret += step
        expert.squares += step**2
        expert.charges += step**2 / played
        expert.temperature = max(played, 2 * peak, math.sqrt(expert.squares / log_d))
        state.growth += r.accounts[i].prior * (1 - played / expert.temperature)
    state.peak = peak


@kernel
def theorem(r: Round) -> float:
    state, experts, worst = fields(r.state, STATE), rows(r.experts, EXPERT), 0.0
    potential = prior_mass(r) + r.dropped_prior + state.growth
    for i in range(len(experts)):
        worst = max(worst, math.log(potential / r.accounts[i].prior) * experts[i].temperature + experts[i].charges)
    return worst + state.peak


def inherit(setup: Setup, memory: Memory, heir: int, source: int) -> float:
    """The heir is a copy of its source, so the potential grows by that one's term."""
    guarded.copy_expert(setup, memory, heir, source)
    state, experts = memory.records(STATE, EXPERT)
    copy, prior = experts[heir], memory.accounts["prior"][heir]
    if state["peak"]:
        score = (copy["regret"] - copy["charges"]) / max(copy["temperature"], 2 * state["peak"])
        state["growth"] += prior * math.exp(min(score, 300))
    return max(-float(copy["regret"]), 0.0)


BOA = guarded.guarded_learner(
    combine=combine,
    update=update,
    theorem=theorem,
    linearised=True,
    shape=lambda _: guarded.shape(STATE, EXPERT),
    inherit=inherit,
    check=within_limits(STATE, EXPERT),
)
