"""The panel learner's safety net. Its rule and its argument are those of ``auto.net``.

The losses are those of the accounts, in the label's own units, and may be means over several levels. The mean pinball
loss is convex in the quantiles, which is all that the argument needs.

The largest series decide those losses, and while the net is in control, all series follow the same experts. So it
raises its threshold to hand control back, at most once each time that the rounds double. The argument holds for any
threshold that never falls.
"""

import math

from hedgerow.jit import fields, inner, kernel, rows
from hedgerow.learners.exponential import normalise
from hedgerow.learners.forecasts.records import EXPERT, STATE
from hedgerow.learners.guarded import NEGLIGIBLE
from hedgerow.learners.interface import Round

FIRST_RELEASE = 100  # rounds


@inner
def excess(r: Round, i: int) -> float:
    over = rows(r.experts, EXPERT)[i].regret - fields(r.state, STATE).threshold
    return 0.0 if math.isnan(r.advice[i]) else max(over, 0.0)


@kernel
def takes_over(r: Round) -> bool:
    """If the regret against an expert that is awake is past the threshold, set the weights and return True."""
    total = 0.0
    for i in range(len(r.advice)):
        total += excess(r, i)
    if total > 0:
        for i in range(len(r.advice)):
            r.weights[i] = excess(r, i)
        normalise(r.weights)
    return total > 0


@kernel
def count(r: Round, own: float) -> None:
    """Count a round in which the learner lost ``own``."""
    state, experts, lead, drift = fields(r.state, STATE), rows(r.experts, EXPERT), 0.0, 0.0
    for loss in r.losses:
        lead = max(lead, r.weight * (own - loss))  # A sleeper's NaN changes nothing.
    if r.one_sided or lead < NEGLIGIBLE:  # The first is not learned from, and the second is too small to square.
        state.allowance += 2 * lead
        if r.one_sided or lead > 0:
            return
    state.squared_leads += lead**2
    experts_met = len(experts) + r.dropped
    usual = 2 * math.sqrt(state.squared_leads * math.log(experts_met + 1))
    if r.rounds >= max(state.next_release, FIRST_RELEASE):
        worst = 0.0
        for i in range(len(experts)):
            worst = max(worst, excess(r, i))
        if worst > 0:
            state.slack, state.next_release = state.slack + worst + usual / 2, 2.0 * r.rounds
    after = usual + state.slack
    for i in range(len(experts)):
        if not math.isnan(r.losses[i]):
            regret, over = r.weight * (own - r.losses[i]), excess(r, i)
            experts[i].regret += regret
            drift += 2 * over * regret
            state.overshoot += (regret if over else max(experts[i].regret - after, 0.0)) ** 2
    state.threshold, state.overshoot = after, state.overshoot + max(drift, 0.0)  # Only rounding makes drift positive.


@kernel
def bound(r: Round) -> float:
    state = fields(r.state, STATE)
    return (state.threshold + math.sqrt(state.overshoot) + state.allowance) * (1 + 1e-9)  # It can be met exactly.
