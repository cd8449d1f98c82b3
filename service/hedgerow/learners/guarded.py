"""How a rule is put behind the glitch guard. ``guarded_learner`` makes a whole learner of three kernels.

The rule's state must start with ``guard.GUARD_FIELDS``, and each expert's row with ``guard.WATCH_FIELDS``.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.jit import Words, fields, inner, kernel, routine, words
from hedgerow.learners import guard
from hedgerow.learners.guard import GUARD, WATCH
from hedgerow.learners.interface import Learner, Memory, Round, Setup, Shape, copy_row, keeps_bound
from hedgerow.learners.losses import LOG, loss_of, slope_of
from hedgerow.learners.medians import extremes

OUTAGE = 3  # From this many glitches in a row, they are held against their expert.
STEEPEST = 10.0  # A linearised log regret is cut here, or at the true regret if that is more.
NEGLIGIBLE = 1e-120


def guarded_learner(
    *,
    combine: Callable[[Round], float],
    update: Callable[[Round, Words], None],
    theorem: Callable[[Round], float],
    linearised: bool,
    check: Callable[[Setup, Memory], bool],
    balanced: bool = True,
    **parts: Any,
) -> Learner:
    """The learner of a rule. ``parts`` are further fields of ``Learner``.

    combine      fills the weights and predicts, from the advice that the guard let through (``guard.heard``)
    update       learns from each expert's regret in a round, as ``regrets_of`` gives it
    theorem      limits the sum of those regrets, weighted
    linearised   whether the regrets are those of the loss's tangent, so that the rule competes with the best mix
    check        whether an imported state is one that the rule could have reached
    balanced     whether the regrets come to ``update`` through ``weigh`` and ``balance``; if not, it calls those itself
    """

    @kernel
    def predict(r: Round) -> float:
        guard.screen(r)
        prediction = combine(r)
        return prior_mean(r) if fields(r.state, GUARD).holding else prediction

    @kernel
    def learn(r: Round, label: float, prediction: float) -> None:
        was_holding = fields(r.state, GUARD).holding != 0
        if hold(r, label, prediction):
            return
        if guard.review(r, label, prediction) or was_holding:
            prediction = guard.amend(r, label, prediction, combine(r))
        regrets = regrets_of(r, label, prediction, linearised)
        if balanced:
            weigh(r, regrets)
            balance(r, regrets)
        update(r, regrets)

    @kernel
    def bound(r: Round) -> float:
        return theorem(r) + fields(r.state, GUARD).allowance

    def check_all(setup: Setup, memory: Memory) -> bool:
        unlearned = [memory.row(i)[: guard.WATCH_WORDS].view(WATCH)["unlearned"][0] for i in range(len(memory.names))]
        held = memory.state[: words(GUARD)].view(GUARD)["held"][0]
        return check(setup, memory) and held <= memory.rounds and bool((unlearned <= memory.accounts["rounds"]).all())

    parts = {"linearises": linearised, "check": check_all, **parts}
    return Learner(predict=predict, learn=learn, bound=bound, weighs=True, drop=keeps_bound, **parts)


def copy_expert(setup: Setup, memory: Memory, heir: int, source: int) -> None:
    """Give the heir its source's row and prior, and credit it with the rounds that the row rests on."""
    copy_row(setup, memory, heir, source)
    rounds = memory.accounts["rounds"]
    memory.row(heir)[: guard.WATCH_WORDS].view(WATCH)["unlearned"] += rounds[heir] - rounds[source]


def shape(state: np.dtype[Any], expert: np.dtype[Any]) -> Shape:
    """The shape of a rule that needs no memo, and no more scratch than the guard's."""
    return Shape(state=state, expert=expert, work=guard.WORK, work_per_expert=guard.WORK_PER_EXPERT)


@kernel
def hold(r: Round, label: float, prediction: float) -> bool:
    """Whether to leave this label unlearned, and predict the prior's mean until one comes that can be learned.

    If only positives get a label, the expert that exaggerates most wins every round. The regret of a round that is held
    goes to the allowance. A first label is trivially like all others, so it is held only if it is a yes or a no.
    """
    state = fields(r.state, GUARD)
    state.holding = r.one_sided and (r.rounds > 0 or label * (1 - label) == 0)
    if not state.holding:
        return False
    state.held += 1
    state.allowance += r.weight * max(loss_of(r.loss, r.quantile, prediction, label) - extremes(r.losses)[0], 0.0)
    for i in range(len(r.advice)):
        fields(guard.watch(r, i), WATCH).unlearned += not math.isnan(r.advice[i])
    return True


@routine
def prior_mean(r: Round) -> float:
    """Chances are never muted here, as no label will come to tell a glitch from a rightly loud expert."""
    low, high = extremes(r.advice)
    advice, limits = guard.heard(r), fields(r.work, guard.RANGE)
    if low >= 0 and high <= 1:
        limits.low, limits.high = low, high
        for i in range(len(advice)):
            advice[i] = r.advice[i]
    for i in range(len(advice)):
        r.weights[i] = 1.0
    return mix(r)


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


@kernel
def weigh(r: Round, regrets: Words) -> None:
    """Scale the regrets by the round's weight. Any that is too small to square goes to the allowance instead."""
    weight, any_negligible = r.weight, False
    for i in range(len(regrets)):
        regrets[i] *= weight
        any_negligible |= (abs(regrets[i]) < NEGLIGIBLE) & (regrets[i] != 0)
    for i in range(len(regrets) if any_negligible else 0):
        if abs(regrets[i]) < NEGLIGIBLE:
            fields(r.state, GUARD).allowance += 2 * abs(regrets[i])  # Twice, to cover rounding.
            regrets[i] = 0.0


@kernel
def balance(r: Round, regrets: Words) -> None:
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
