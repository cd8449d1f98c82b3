"""The glitch guard, which stands between a learner and wild advice or wild labels.

Before the label, ``screen`` mutes advice that lies far from the median, as if its expert slept. Far means many times
the spread of this round's advice, the expert's usual error and the median expert's. It also means beyond twice the
labels' recent surprise, and beyond the expert's reach: twice the distance at which it was last muted and right.

After the label, ``review`` hears every muted expert that beat the prediction, and at least doubles its reach, so the
learner learns from it as if it had never been muted. ``believe`` draws in a label that lies much farther outside the
advice than any before, and doubles how far the next may lie.

An expert that stays muted did no better than the prediction, so that round adds no regret against it. What the two
repairs can cost is summed in ``allowance``, which a learner adds to its bound. Each doubles a limit, so their number
grows only with the logarithm of the data's range.

A learner's state starts with ``GUARD_FIELDS``, each expert's row with ``WATCH_FIELDS``, and its work with the guard's.
"""

import math
from typing import Any

import numpy as np

from hedgerow.jit import Words, compiled, fields, inner, kernel, record, span, words
from hedgerow.learners.interface import Round, Shape
from hedgerow.learners.losses import LINEAR, LOG, SQUARE, ZERO_ONE, loss_of, slope_of

GUARD_FIELDS = {
    "least_error": float,  # the least usual error of any expert
    "level": float,  # the last label
    "surprise": float,  # the farthest that a recent label lay from both the prediction and the label before it
    "label_reach": float,  # the farthest that a label has been believed to lie outside the advice
    "allowance": float,
}
WATCH_FIELDS = {
    "error": float,  # its usual absolute error, glitches aside
    "reach": float,
    "streak": float,  # the rounds in a row that it was rightly muted
}
GUARD, WATCH = record(**GUARD_FIELDS), record(**WATCH_FIELDS)
RANGE = record(low=float, high=float)
WATCH_WORDS, WORK, WORK_PER_EXPERT = words(WATCH), words(RANGE), 3

WILD_ADVICE, WILD_LABEL = 8.0, 4.0  # How many times the usual distance is wild, once that distance is well known.
WILD_ZERO = 4.0  # An exact 0 is the commonest glitch, so it gets less benefit of the doubt.
MEMORY = 50  # The rounds over which the usual error is averaged.
FORGIVE = 0.999  # What is left of a surprise after a round.
OUTAGE = 3  # From this streak on, a glitch is held against its expert.
ROUNDING = 1e-13  # of a wild label's losses, whose differences are what the regret counts
STEEPEST = 10.0  # A linearised log regret is cut here, or at the true regret if that is more.


def shape(state: np.dtype[Any], expert: np.dtype[Any]) -> Shape:
    return Shape(state=state, expert=expert, work=WORK, work_per_expert=WORK_PER_EXPERT)


@inner
def heard(r: Round) -> Words:
    """The advice that ``screen`` let through, with NaN for the rest."""
    return room(r, 0)


@inner
def heard_range(r: Round) -> tuple[float, float]:
    limits = fields(r.work, RANGE)
    return limits.low, limits.high


@inner
def room(r: Round, row: int) -> Words:
    """A row of d words of work. Row 0 is ``heard``, row 1 is free between calls, and row 2 is ``regrets``."""
    return span(r.work, WORK + row * len(r.advice), len(r.advice))


@inner
def watch(r: Round, i: int) -> Words:
    return span(r.experts, i * (len(r.experts) // len(r.advice)), WATCH_WORDS)


@kernel
def extremes(values: Words) -> tuple[float, float]:
    """The least and the greatest of the values that are not NaN."""
    low, high = math.inf, -math.inf
    for value in values:
        low, high = min(low, value), max(high, value)
    return low, high


@compiled()
def select(values: Words, rank: int) -> float:
    """The value of this rank, by Hoare's method. It is left at that index, with none smaller after it.

    >>> import numpy as np
    >>> select(np.array([5.0, 1.0, 9.0, 3.0]), 1)
    3.0
    """
    first, last = 0, len(values) - 1
    while first < last:
        pivot, left, right = values[rank], first, last
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        first, last = left if right < rank else first, right if rank < left else last
    return values[rank]


@compiled()
def consensus(advice: Words, level: float, spare: Words) -> tuple[float, float]:
    """The median of the advice, and the median distance from it.

    Of two middle values it is the one nearer ``level``, or their mean if that is NaN.
    """
    count = 0
    for value in advice:
        spare[count] = value
        count += not math.isnan(value)
    values, middle = span(spare, 0, count), (count - 1) // 2
    centre = select(values, middle)
    if count % 2 == 0:
        upper = extremes(span(spare, middle + 1, count - middle - 1))[0]
        halfway = (centre + upper) / 2
        centre = centre if level < halfway else upper if level > halfway else halfway
    for i in range(count):
        values[i] = abs(values[i] - centre)
    return centre, select(values, middle)


@compiled(no_cpython_wrapper=True)
def mute(r: Round, level: float) -> None:
    """Fill ``heard`` with the advice that is near enough to the median. ``level`` is a recent label, or NaN."""
    advice, times, floor = heard(r), WILD_ADVICE * caution(r), 2 * fields(r.state, GUARD).surprise
    centre, spread = consensus(r.advice, level, room(r, 1))
    if r.rounds:
        error = math.inf
        for i in range(len(advice)):
            if r.advice[i] == centre:
                error = min(error, fields(watch(r, i), WATCH).error)
        spread = max(spread, error if error < math.inf else 0.0)
    else:  # With no history, only a value of another magnitude is wild, and a lone dissenter gets much more room.
        spread = max(spread, abs(level - centre))
        floor = abs(centre) * (0.99 if spread else times) if centre else math.inf
    for i in range(len(advice)):
        expert = fields(watch(r, i), WATCH)
        doubt = WILD_ZERO * (1 + 3 / (r.rounds + 1)) if r.advice[i] == 0 else times
        wild = abs(r.advice[i] - centre) > max(doubt * spread, times * expert.error, floor, expert.reach)
        advice[i] = math.nan if wild else r.advice[i]
    limits = fields(r.work, RANGE)
    limits.low, limits.high = extremes(advice)


@inner
def is_guarded(r: Round) -> bool:
    """Votes cannot be wild, and under the linear loss the advice is not known before the label."""
    return r.loss != LINEAR and r.loss != ZERO_ONE


@inner
def caution(r: Round) -> float:
    """A factor on the limits, while they rest on few rounds."""
    return 1 + 12 / (r.rounds + 1)


@inner
def is_odd(r: Round) -> bool:
    """Whether any advice is unusually far from that of the most accurate expert. If not, the median is not needed."""
    least, pivot, floor, odd = math.inf, 0.0, 2 * fields(r.state, GUARD).surprise, False
    for i in range(len(r.advice)):
        error = fields(watch(r, i), WATCH).error
        if error < least and not math.isnan(r.advice[i]):
            least, pivot = error, r.advice[i]
    for i in range(len(r.advice)):
        odd |= abs(r.advice[i] - pivot) > max(floor, WILD_ADVICE * fields(watch(r, i), WATCH).error)
    return odd


@inner
def screen(r: Round) -> None:
    """Work out which advice is ``heard``. At least one expert is always heard."""
    guard, advice, limits = fields(r.state, GUARD), heard(r), fields(r.work, RANGE)
    low, high = math.inf, -math.inf
    for i in range(len(advice)):
        advice[i] = r.advice[i]
        low, high = min(low, advice[i]), max(high, advice[i])
    limits.low, limits.high = low, high
    if high - low > max(WILD_ADVICE * guard.least_error, 2 * guard.surprise) and is_guarded(r) and is_odd(r):
        mute(r, guard.level if r.rounds else math.nan)


@inner
def review(r: Round, label: float, prediction: float) -> bool:
    """Correct ``heard`` now that the label is known. If it changed, predict again and call ``amend``."""
    if not is_guarded(r):
        return False
    advice, changed = heard(r), r.rounds == 0
    if changed:  # The first label settles which of two experts glitched.
        mute(r, label)
    own = loss_of(r.loss, r.quantile, prediction, label)
    for i in range(len(advice)):
        expert = fields(watch(r, i), WATCH)
        if not math.isnan(advice[i]):
            expert.streak = 0.0
        elif r.losses[i] < own:
            centre = consensus(r.advice, fields(r.state, GUARD).level, room(r, 1))[0]
            expert.reach, expert.streak = 2 * abs(r.advice[i] - centre), 0.0
            advice[i], changed, limits = r.advice[i], True, fields(r.work, RANGE)
            limits.low, limits.high = min(limits.low, advice[i]), max(limits.high, advice[i])
        elif not math.isnan(r.advice[i]):
            expert.streak += 1
    return changed


@kernel
def amend(r: Round, label: float, prediction: float, amended: float) -> float:
    """Allow for learning from ``amended`` in place of ``prediction``, and return it."""
    cost = loss_of(r.loss, r.quantile, prediction, label) - loss_of(r.loss, r.quantile, amended, label)
    fields(r.state, GUARD).allowance += max(cost, 0.0)
    return amended


@inner
def believe(r: Round, label: float, prediction: float) -> float:
    """The label to learn from. Call it once for each label, after ``review``."""
    guard, advice = fields(r.state, GUARD), heard(r)
    if r.loss == LINEAR:
        return label
    low, high = heard_range(r)
    nearest = min(max(label, low), high)
    known, believed = max(guard.label_reach, guard.surprise, high - low), label
    if known > 0 and abs(label - nearest) > WILD_LABEL * caution(r) * known:
        believed = nearest + math.copysign(2 * known, label - nearest)
    guard.surprise = max(FORGIVE * guard.surprise, min(abs(believed - prediction), abs(believed - guard.level)))
    guard.label_reach, guard.level = max(guard.label_reach, abs(believed - nearest)), believed
    least = math.inf
    for i in range(len(advice)):
        expert = fields(watch(r, i), WATCH)
        if not math.isnan(advice[i]):
            expert.error += (abs(advice[i] - believed) - expert.error) / min(r.accounts[i].rounds + 1, MEMORY)
            least = min(least, expert.error)
    guard.least_error = least
    if r.loss != SQUARE:  # The other losses' regrets do not grow with the label's distance.
        return label
    if believed != label:
        guard.allowance += 2 * abs(label - believed) * (high - low) + ROUNDING * (label - nearest) ** 2
    return believed


@inner
def tangent(loss: int, slope: float, prediction: float, advice: float, label: float) -> float:
    """The regret of the linearised loss, which is never below the true regret."""
    regret = slope * (prediction - advice)
    if loss == LOG and regret > STEEPEST:
        return max(STEEPEST, loss_of(LOG, 0.0, prediction, label) - loss_of(LOG, 0.0, advice, label))
    return regret


@inner
def regrets(r: Round, label: float, prediction: float, linearised: bool) -> Words:
    """What to add to each expert's regret. With the allowance, it is never below the true regret.

    A sleeper or a glitch gets 0. In an outage an expert loses about one usual error a round, so that its weight fades.
    """
    advice, result = heard(r), room(r, 2)
    own, believed = loss_of(r.loss, r.quantile, prediction, label), believe(r, label, prediction)
    slope = slope_of(r.loss, r.quantile, prediction, believed)
    for i in range(len(advice)):
        if math.isnan(advice[i]):
            out = not math.isnan(r.advice[i]) and fields(watch(r, i), WATCH).streak >= OUTAGE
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
def balance(r: Round, regrets: Words) -> Words:
    """Make sure that the regrets' weighted mean is not above 0, which every theorem here rests on.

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
    advice, total = heard(r), 0.0
    for i in range(len(advice)):
        r.weights[i] = 0.0 if math.isnan(advice[i]) else r.weights[i] * r.accounts[i].prior
        total += r.weights[i]
    if total == 0:
        for i in range(len(advice)):
            r.weights[i] = 0.0 if math.isnan(advice[i]) else r.accounts[i].prior
            total += r.weights[i]
    mean, (low, high) = 0.0, heard_range(r)
    for i in range(len(advice)):
        r.weights[i] /= total
        mean += r.weights[i] * (advice[i] if r.weights[i] else 0.0)
    return min(max(mean, low), high)


@kernel
def prior_mass(r: Round) -> float:
    total = 0.0
    for account in r.accounts:
        total += account.prior
    return total
