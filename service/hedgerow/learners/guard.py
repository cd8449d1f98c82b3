"""The glitch guard, which stands between a learner and wild advice or wild labels.

Before the label, ``screen`` mutes advice that lies far from the median, as if its expert slept. Far means many times
the spread of this round's advice, the expert's usual error and the median expert's. It also means beyond twice the
labels' recent surprise, and beyond the expert's reach: twice the distance at which it was last muted and right.

After the label, ``review`` hears every muted expert that beat the prediction, and at least doubles its reach, so the
learner learns from it as if it had never been muted. ``believe`` draws in a label that lies much farther outside the
advice than any before, and doubles how far the next may lie.

An expert that stays muted did no better than the prediction, so that round adds no regret against it. What the two
repairs can cost is summed in ``allowance``, which is added to the bound.

Both kinds of reach fade, so that one odd event does not let in glitches for good. A repair that is needed only because
a reach had faded doubles the time that fading takes. Any other raises a limit by at least half. So the number of
repairs grows only with the logarithms of the data's range and of the number of rounds.

``guarded.py`` puts a rule behind the guard.
"""

import math

from hedgerow.jit import Words, fields, inner, kernel, record, routine, span, words
from hedgerow.learners.interface import Round
from hedgerow.learners.losses import LINEAR, SQUARE, ZERO_ONE, loss_of
from hedgerow.learners.medians import consensus, extremes

GUARD_FIELDS = {
    "least_error": float,  # the least usual error of any expert
    "level": float,  # the last label
    "surprise": float,  # the farthest that a recent label lay from both the prediction and the label before it
    "label_reach": float,  # the farthest that a label has been believed to lie outside the advice
    "allowance": float,
    "label_limit": float,  # the largest label_reach that a wild label has ever set
    "label_patience": float,  # how many times longer than at first the label_reach now takes to fade
    "advice_limit": float,  # the same two for the experts' reaches
    "advice_patience": float,
    "held": float,  # one-sided labels, which were not learned from
    "holding": float,  # 1 if the last label was one of those
}
WATCH_FIELDS = {
    "error": float,  # its usual absolute error, glitches aside
    "reach": float,
    "streak": float,  # the rounds in a row that it was rightly muted
    "unlearned": float,  # the rounds in its account, less those that the rest of its row rests on
}
GUARD, WATCH = record(**GUARD_FIELDS), record(**WATCH_FIELDS)
RANGE = record(low=float, high=float)
WATCH_WORDS, WORK, WORK_PER_EXPERT = words(WATCH), words(RANGE), 3

WILD_ADVICE, WILD_LABEL = 8.0, 4.0  # How many times the usual distance is wild, once that distance is well known.
WILD_ZERO = 4.0  # An exact 0 is the commonest glitch, so it gets less benefit of the doubt.
MEMORY = 50  # The rounds over which the usual error is averaged.
FORGIVE = 0.999  # What is left of a surprise after a round, and at first of a reach.
FADE_EVERY = 64
ROUNDING = 1e-13  # of a wild label's losses, whose differences are what the regret counts


@kernel
def learned(r: Round) -> float:
    """The number of labels that the rule has learned from."""
    return r.rounds - fields(r.state, GUARD).held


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


@routine
def mute(r: Round, level: float) -> None:
    """Fill ``heard`` with the advice that is near enough to the median. ``level`` is a recent label, or NaN."""
    advice, times, floor = heard(r), WILD_ADVICE * caution(r), 2 * fields(r.state, GUARD).surprise
    centre, spread = consensus(r.advice, level, room(r, 1))
    if learned(r):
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
        doubt = WILD_ZERO * (1 + 3 / (learned(r) + 1)) if r.advice[i] == 0 else times
        wild = abs(r.advice[i] - centre) > max(doubt * spread, times * expert.error, floor, expert.reach)
        advice[i] = math.nan if wild else r.advice[i]
    limits = fields(r.work, RANGE)
    limits.low, limits.high = extremes(advice)


@kernel
def is_guarded(r: Round) -> bool:
    """Votes cannot be wild, and under the linear loss the advice is not known before the label."""
    return r.loss != LINEAR and r.loss != ZERO_ONE


@kernel
def caution(r: Round) -> float:
    """A factor on the limits, while they rest on few rounds."""
    return 1 + 12 / (learned(r) + 1)


@kernel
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


@kernel
def screen(r: Round) -> None:
    """Work out which advice is ``heard``. At least one expert is always heard."""
    guard, advice, limits = fields(r.state, GUARD), heard(r), fields(r.work, RANGE)
    low, high = math.inf, -math.inf
    for i in range(len(advice)):
        advice[i] = r.advice[i]
        low, high = min(low, advice[i]), max(high, advice[i])
    limits.low, limits.high = low, high
    if high - low > max(WILD_ADVICE * guard.least_error, 2 * guard.surprise) and is_guarded(r) and is_odd(r):
        mute(r, guard.level if learned(r) else math.nan)


@kernel
def review(r: Round, label: float, prediction: float) -> bool:
    """Correct ``heard`` now that the label is known. If it changed, predict again and call ``amend``."""
    if not is_guarded(r):
        return False
    guard, advice, changed = fields(r.state, GUARD), heard(r), learned(r) == 0
    if changed:  # The first label settles which of two experts glitched.
        mute(r, label)
    own = loss_of(r.loss, r.quantile, prediction, label)
    for i in range(len(advice)):
        expert = fields(watch(r, i), WATCH)
        if not math.isnan(advice[i]):
            expert.streak = 0.0
        elif r.losses[i] < own:
            distance = abs(r.advice[i] - consensus(r.advice, guard.level, room(r, 1))[0])
            if expert.reach and distance <= guard.advice_limit:
                guard.advice_patience = doubled(guard.advice_patience)
            expert.reach, expert.streak, guard.advice_limit = 2 * distance, 0.0, max(guard.advice_limit, 2 * distance)
            advice[i], changed, limits = r.advice[i], True, fields(r.work, RANGE)
            limits.low, limits.high = min(limits.low, advice[i]), max(limits.high, advice[i])
        elif not math.isnan(r.advice[i]):
            expert.streak += 1
    return changed


@kernel
def fade(r: Round) -> None:
    """Shrink the reaches, once in every FADE_EVERY labels. One that was ever above 0 stays so."""
    guard = fields(r.state, GUARD)
    if r.rounds % FADE_EVERY:
        return
    if guard.label_reach > 1e-300:
        guard.label_reach *= FORGIVE ** (FADE_EVERY / (1 + guard.label_patience))
    kept = FORGIVE ** (FADE_EVERY / (1 + guard.advice_patience))
    for i in range(len(r.advice)):
        expert = fields(watch(r, i), WATCH)
        expert.reach *= kept if expert.reach > 1e-300 else 1.0


@inner
def doubled(patience: float) -> float:
    return min(2 * patience + 1, 1e15)


@kernel
def amend(r: Round, label: float, prediction: float, amended: float) -> float:
    """Allow for learning from ``amended`` in place of ``prediction``, and return it."""
    cost = loss_of(r.loss, r.quantile, prediction, label) - loss_of(r.loss, r.quantile, amended, label)
    fields(r.state, GUARD).allowance += r.weight * max(cost, 0.0)
    return amended


@kernel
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
        if known < 0.75 * guard.label_limit:
            guard.label_patience = doubled(guard.label_patience)
        guard.label_limit = max(guard.label_limit, 2 * known)
    guard.surprise = max(FORGIVE * guard.surprise, min(abs(believed - prediction), abs(believed - guard.level)))
    fade(r)
    guard.label_reach, guard.level = max(guard.label_reach, abs(believed - nearest)), believed
    least = math.inf
    for i in range(len(advice)):
        expert = fields(watch(r, i), WATCH)
        if not math.isnan(advice[i]):
            rounds = r.accounts[i].rounds - expert.unlearned + 1
            expert.error += (abs(advice[i] - believed) - expert.error) / (rounds if rounds < MEMORY else MEMORY)
            least = min(least, expert.error)
    guard.least_error = least
    if r.loss != SQUARE:  # The other losses' regrets do not grow with the label's distance.
        return label
    if believed != label:
        guard.allowance += r.weight * (2 * abs(label - believed) * (high - low) + ROUNDING * (label - nearest) ** 2)
    return believed
