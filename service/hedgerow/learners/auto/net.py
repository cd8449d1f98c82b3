"""The safety net that gives ``auto`` its bound, whatever its other parts predict.

Let R_i be the regret against expert i, and theta = 2 sqrt(V ln d), where V sums the square of the most that any expert
won by in each round. While no awake expert has R_i above theta, the net does nothing. Otherwise it takes over, and
weighs the experts by their excess e_i = max(R_i - theta, 0), as in Blackwell's approachability strategy.

The loss is convex, so the round's regrets r_i then have sum(e_i r_i) <= 0. As theta never falls, sum(e_i^2) grows by
at most r_i^2 for each expert that is over the threshold before the round or after it. With S the total of that growth,

    R_i <= theta + sqrt(S).
"""

import math

from hedgerow.jit import Words, fields, kernel, rows
from hedgerow.learners import guard
from hedgerow.learners.auto.state import EXPERT, STATE
from hedgerow.learners.exponential import log_experts, normalise, weighted_mean
from hedgerow.learners.guarded import balance
from hedgerow.learners.interface import Round


@kernel
def is_needed(r: Round) -> bool:
    state, experts, advice = fields(r.state, STATE), rows(r.experts, EXPERT), guard.heard(r)
    if state.worst_regret <= state.threshold:
        return False
    needed = False
    for i in range(len(advice)):
        needed |= experts[i].regret > state.threshold and not math.isnan(advice[i])
    return needed


@kernel
def predict(r: Round) -> float:
    threshold, experts, advice = fields(r.state, STATE).threshold, rows(r.experts, EXPERT), guard.heard(r)
    for i in range(len(advice)):
        r.weights[i] = 0.0 if math.isnan(advice[i]) else max(experts[i].regret - threshold, 0.0)
    normalise(r.weights)
    return weighted_mean(r.weights, advice)


@kernel
def learn(r: Round, regrets: Words, lead: float) -> None:
    """Count a round in which no expert won by more than ``lead``."""
    state, experts = fields(r.state, STATE), rows(r.experts, EXPERT)
    if is_needed(r):
        balance(r, regrets)
    state.squared_leads += max(lead, 0.0) ** 2
    before, after = state.threshold, 2 * math.sqrt(state.squared_leads * log_experts(r))
    worst, growth = -math.inf, 0.0
    for i in range(len(regrets)):
        was_over = experts[i].regret > before
        experts[i].regret += regrets[i]
        growth += (regrets[i] if was_over else max(experts[i].regret - after, 0.0)) ** 2
        worst = max(worst, experts[i].regret)
    state.threshold, state.worst_regret, state.overshoot = after, worst, state.overshoot + growth


@kernel
def bound(r: Round) -> float:
    state = fields(r.state, STATE)
    return state.threshold + math.sqrt(state.overshoot)
