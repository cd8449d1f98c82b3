"""How a rule is put behind the glitch guard. ``guarded_learner`` makes a whole learner of three kernels.

The rule's state must start with ``guard.GUARD_FIELDS``, and each expert's row with ``guard.WATCH_FIELDS``.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.jit import Words, fields, inner, kernel
from hedgerow.learners import guard
from hedgerow.learners.guard import GUARD, WATCH
from hedgerow.learners.interface import Learner, Round, Shape, keeps_bound
from hedgerow.learners.losses import LOG, loss_of, slope_of

OUTAGE = 3  # From this many glitches in a row, they are held against their expert.
STEEPEST = 10.0  # A linearised log regret is cut here, or at the true regret if that is more.
NEGLIGIBLE = 1e-120


def guarded_learner(
    *,
    combine: Callable[[Round], float],
    update: Callable[[Round, Words], None],
    theorem: Callable[[Round], float],
    linearised: bool,
    **parts: Any,
) -> Learner:
    """The learner of a rule. ``parts`` are further fields of ``Learner``.

    combine      fills the weights and predicts, from the advice that the guard let through (``guard.heard``)
    update       learns from each expert's regret in a round, as ``regrets_of`` gives it
    theorem      limits the sum of those regrets, weighted
    linearised   whether the regrets are those of the loss's tangent, so that the rule competes with the best mix
    """

    @kernel
    def predict(r: Round) -> float:
        guard.screen(r)
        return combine(r)

    @kernel
    def learn(r: Round, label: float, prediction: float) -> None:
        if guard.review(r, label, prediction):
            prediction = guard.amend(r, label, prediction, combine(r))
        update(r, regrets_of(r, label, prediction, linearised))

    @kernel
    def bound(r: Round) -> float:
        return theorem(r) + fields(r.state, GUARD).allowance

    parts = {"linearises": linearised, **parts}
    return Learner(predict=predict, learn=learn, bound=bound, weighs=True, drop=keeps_bound, **parts)


def shape(state: np.dtype[Any], expert: np.dtype[Any]) -> Shape:
    """The shape of a rule that needs no memo, and no more scratch than the guard's."""
    return Shape(state=state, expert=expert, work=guard.WORK, work_per_expert=guard.WORK_PER_EXPERT)


@inner
def tangent(loss: int, slope: float, prediction: float, advice: float, label: float) -> float:
    """The regret of the linearised loss, which is never below the true regret."""
    regret = slope * (prediction - advice)
    if loss == LOG and regret > STEEPEST:
        return max(STEEPEST, loss_of(LOG, 0.0, prediction, label) - loss_of(LOG, 0.0, advice, label))
    return regret


@inner
def regrets_of(r: Round, label: float, prediction: float, linearised: bool) -> Words:
    """Each expert's regret in this round, unweighted. With the allowance, it is never below the true regret.

    A sleeper or a glitch gets 0. In an outage an expert loses about one usual error a round, so that its weight fades.
    """
    advice, result = guard.heard(r), guard.room(r, 2)
    own, believed = loss_of(r.loss, r.quantile, prediction, label), guard.believe(r, label, prediction)
    slope = slope_of(r.loss, r.quantile, prediction, believed)
    for i in range(len(advice)):
        if math.isnan(advice[i]):
            out = not math.isnan(r.advice[i]) and fields(guard.watch(r, i), WATCH).streak >= OUTAGE
            fine = abs(slope) * fields(r.state, GUARD).least_error
            result[i] = min(0.0, max(own - r.losses[i], -fine)) if out else 0.0
        elif linearised:
            result[i] = tangent(r.loss, slope, prediction, advice[i], believed)
        elif believed == label:
            result[i] = own - r.losses[i]
        else:
            result[i] = (prediction - believed) ** 2 - (advice[i] - believed) ** 2
    return result


@inner
def weigh(r: Round, regrets: Words) -> Words:
    """Scale the regrets by the round's weight. Any that is too small to square goes to the allowance instead."""
    lost = 0.0
    for i in range(len(regrets)):
        regret = r.weight * regrets[i]
        is_negligible = abs(regret) < NEGLIGIBLE
        regrets[i], lost = 0.0 if is_negligible else regret, max(lost, regret if is_negligible else 0.0)
    fields(r.state, GUARD).allowance += 2 * lost  # Twice, to cover rounding.
    return regrets


@inner
def balance(r: Round, regrets: Words) -> Words:
    """Make sure that the regrets' mean under the weights is not above 0, which every theorem here rests on.

    Convexity sees to that, but for rounding in the prediction, which matters where the loss is steep.
    """
    excess = 0.0
    for i in range(len(regrets)):
        excess += r.weights[i] * regrets[i]
    if excess > 0:
        fields(r.state, GUARD).allowance += excess
        for i in range(len(regrets)):
            regrets[i] -= excess if r.weights[i] > 0 else 0.0
    return regrets


@kernel
def mix(r: Round) -> float:
    """Multiply ``r.weights`` by the priors of the experts heard, and return the mean of their advice.

    If that leaves no weight, the priors alone decide.
    """
    advice, total = guard.heard(r), 0.0
    for i in range(len(advice)):
        r.weights[i] = 0.0 if math.isnan(advice[i]) else r.weights[i] * r.accounts[i].prior
        total += r.weights[i]
    if not 0 < total < math.inf:
        total = 0.0
        for i in range(len(advice)):
            r.weights[i] = 0.0 if math.isnan(advice[i]) else r.accounts[i].prior
            total += r.weights[i]
    mean, (low, high) = 0.0, guard.heard_range(r)
    for i in range(len(advice)):
        r.weights[i] /= total
        mean += r.weights[i] * (advice[i] if r.weights[i] else 0.0)
    return min(max(mean, low), high)
