"""The correction inside ``auto``: where errors persist from one question to the next, take out the part that is known.

Three hints each suggest a shift of the blend: its last error, its recent mean error, and the distance to the last
label. A regression learns a gain from 0 to 1 for each. It sees the hints as they stood when the question was asked, so
it allows for slow labels. A gain stays 0 until its evidence exceeds a standard error, so unrelated questions get no
correction. The result never leaves the range of the advice, so it is still a weighted mean of it.
"""

import math

from hedgerow.jit import Words, fields, inner, kernel
from hedgerow.learners.auto.state import HINTS, LAST_ERROR, LAST_LABEL, MEMO, RECENT_ERROR, ROUNDING, STATE
from hedgerow.learners.guard import learned
from hedgerow.learners.interface import Round
from hedgerow.learners.losses import ABSOLUTE, PINBALL, slope_of

RECENT, MEMORY = 16, 500  # rounds, for the mean error and for the regression


@inner
def shift_by(r: Round, noted: Words) -> float:
    """The shift under the present gains, for the hints in this memo."""
    gains, hints, shift = fields(r.state, STATE).gains, fields(noted, MEMO).hints, 0.0
    for hint in range(HINTS):
        shift += gains[hint] * hints[hint]
    return shift


@kernel
def predict(r: Round, blend: float, low: float, high: float) -> float:
    """Note the hints, and return the corrected prediction, which stays between ``low`` and ``high``."""
    state, memo = fields(r.state, STATE), fields(r.memo, MEMO)
    memo.hints[LAST_ERROR] = state.last_error - (state.recent_error if r.loss == PINBALL else 0.0)
    memo.hints[RECENT_ERROR] = state.recent_error
    memo.hints[LAST_LABEL] = state.level - blend if learned(r) else 0.0
    for hint in range(HINTS):
        shift = min(max(memo.hints[hint], low - blend), high - blend)
        memo.hints[hint] = shift if abs(shift) > ROUNDING * (abs(low) + abs(high)) else 0.0
    return min(max(blend + shift_by(r, r.memo), low), high)


@inner
def working_miss(r: Round, miss: float) -> float:
    """What a regression is to remove. For a loss with a corner it is a Newton step, as if errors were Gaussian."""
    if r.loss != ABSOLUTE and r.loss != PINBALL:
        return miss
    size = fields(r.state, STATE).error_size * (1.5 if r.loss == ABSOLUTE else 3.0)
    return -slope_of(r.loss, r.quantile, 0.0, miss) * size


@kernel
def learn(r: Round, label: float, damping: float) -> None:
    """``damping`` is below 1 for a round that is far larger than any before."""
    state, asked = fields(r.state, STATE), fields(r.asked, MEMO)
    recent, fade = 1 / min(learned(r) + 1, RECENT), 1 - 1 / MEMORY
    state.last_error = math.sqrt(damping) * (label - fields(r.memo, MEMO).blend)
    state.recent_error += (state.last_error - state.recent_error) / RECENT
    state.error_size += (abs(state.last_error) - state.error_size) * recent
    state.delay += (learned(r) - asked.rounds - state.delay) * recent

    shift = shift_by(r, r.asked)
    miss = working_miss(r, label - asked.blend - shift)

    # Hints that wait together err together, so delay calls for more evidence.
    doubt, shrink = 1 + state.delay / 10, 1 + 5 / (learned(r) + 1)
    for hint in range(HINTS):
        value = r.weight * damping * asked.hints[hint]
        state.agreements[hint] = fade * state.agreements[hint] + value * (shift + miss)
        state.noises[hint] = fade * state.noises[hint] + (value * miss) ** 2
        evidence = state.agreements[hint] - math.sqrt(doubt * state.noises[hint])
        for other in range(HINTS):
            at = hint * HINTS + other
            state.products[at] = fade * state.products[at] + value * asked.hints[other]
            evidence -= state.products[at] * state.gains[other] if other != hint else 0.0
        state.gains[hint] = min(evidence / (shrink * state.products[hint * HINTS + hint]), 1.0) if evidence > 0 else 0.0
