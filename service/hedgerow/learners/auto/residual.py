"""The residual model inside ``auto``: a linear model of the error that the blend and the correction leave.

Weights cannot say that the label is usually above all but one expert, or that it lies on the far side of the blend from
a poor one. This model can. Its inputs are a constant, and the distances from the blend of each expert and of the recent
mean label. A distance has one slope for when it is above 0, and another for when it is below. The model learns by
normalised least mean squares, with each input divided by its own size, so it needs no scale and is stable.

Its output counts by a gain from 0 to 1, which is fitted to what it said when each question was asked.
"""

import math
from typing import Any

from hedgerow.jit import fields, inner, kernel, rows
from hedgerow.learners import guard
from hedgerow.learners.auto import members
from hedgerow.learners.auto.correction import shift_by, working_miss
from hedgerow.learners.auto.state import EXPERT, MEMO, ROUNDING, SLOPES, STATE
from hedgerow.learners.interface import Round
from hedgerow.learners.losses import limit

MOST_EXPERTS = 32  # With more, the slopes take too long to learn to be worth their time.
FIRST_RATE, LEAST_RATE, RATE_MEMORY = 0.6, 0.03, 10.0  # The rate falls with the root of the labels, over RATE_MEMORY.
SIZE_MEMORY, LABEL_MEMORY, GAIN_MEMORY = 100, 50, 1000  # labels
WARM, GAIN_PRIOR = 30.0, 70.0  # The gain is 0 for so many labels, and half of what fits best after so many more.
LEAST_SIZE, LARGEST_SHIFT, LARGEST_MISS = 0.25, 1.5, 10.0  # in usual errors; the first is an input's
SMALLEST_ERROR = 1e-140  # so that its square is a number


@inner
def applies(r: Round) -> bool:
    return guard.is_guarded(r) and len(r.advice) <= MOST_EXPERTS


@inner
def output_at(r: Round) -> int:
    """Where in the work ``predict`` leaves the model's output for ``learn``."""
    return members.WORK - 1 + members.WORK_PER_EXPERT * len(r.advice)


@inner
def distance(expert: Any, advice: float, blend: float) -> float:
    """An expert's input, which is 0 while it sleeps or is on trial."""
    return 0.0 if math.isnan(advice) or expert.doubt else advice - blend


@inner
def term(slopes: Any, value: float) -> float:
    return value * (slopes.above if value > 0 else slopes.below)


@inner
def output(r: Round, blend: float) -> float:
    state, experts, advice = fields(r.state, STATE), rows(r.experts, EXPERT), guard.heard(r)
    total = state.bias * state.error_size + term(fields(state.label_slopes, SLOPES), state.mean_label - blend)
    for i in range(len(advice)):
        total += term(fields(experts[i].slopes, SLOPES), distance(experts[i], advice[i], blend))
    return total


@kernel
def predict(r: Round, prediction: float, low: float, high: float) -> float:
    """Note the model's shift, and return the shifted prediction, which stays between ``low`` and ``high``."""
    state, memo = fields(r.state, STATE), fields(r.memo, MEMO)
    r.work[output_at(r)] = shift = output(r, memo.blend) if applies(r) else 0.0
    shift = min(max(limit(shift, LARGEST_SHIFT * state.error_size), low - prediction), high - prediction)
    memo.residual = shift if abs(shift) > ROUNDING * (abs(low) + abs(high)) else 0.0
    return min(max(prediction + state.residual_gain * memo.residual, low), high)


@inner
def measure(slopes: Any, value: float, rate: float, floor: float) -> float:
    """Bring an input's mean square up to date, and return the input over that."""
    slopes.square += (value * value - slopes.square) * rate
    return value / (slopes.square + floor)


@inner
def move(slopes: Any, step: float, value: float) -> None:
    slopes.above += step * max(value, 0.0)
    slopes.below += step * min(value, 0.0)


@inner
def learn_slopes(r: Round, label: float, weight: float) -> None:
    state, experts, advice = fields(r.state, STATE), rows(r.experts, EXPERT), guard.heard(r)
    blend, unit, scaled = fields(r.memo, MEMO).blend, state.error_size, guard.room(r, 1)
    miss = limit(working_miss(r, label - blend - shift_by(r, r.memo) - r.work[output_at(r)]), LARGEST_MISS * unit)
    rate, floor = 1 / min(state.residual_rounds, SIZE_MEMORY), (LEAST_SIZE * unit) ** 2
    to_mean = measure(fields(state.label_slopes, SLOPES), state.mean_label - blend, rate, floor)
    norm = 1 + to_mean * (state.mean_label - blend)
    for i in range(len(advice)):
        value = distance(experts[i], advice[i], blend)
        scaled[i] = measure(fields(experts[i].slopes, SLOPES), value, rate, floor) if value else 0.0
        norm += scaled[i] * value
    state.input_norm += (norm - state.input_norm) * rate
    speed = max(FIRST_RATE * math.sqrt(RATE_MEMORY / (RATE_MEMORY + state.residual_rounds)), LEAST_RATE)
    step = min(weight * speed, 1.0) * miss / (norm + state.input_norm)
    state.bias += step / unit
    move(fields(state.label_slopes, SLOPES), step, to_mean)
    for i in range(len(advice)):
        move(fields(experts[i].slopes, SLOPES), step, scaled[i])


@kernel
def learn(r: Round, label: float, damping: float) -> None:
    """``damping`` is below 1 for a round that is far larger than any before."""
    state, asked = fields(r.state, STATE), fields(r.asked, MEMO)
    if not (applies(r) and state.error_size > SMALLEST_ERROR):
        return
    state.residual_rounds += 1
    state.mean_label = state.mean_label if state.residual_rounds > 1 else label
    weight, fade = damping * r.weight / state.mean_weight, 1 - 1 / GAIN_MEMORY
    learn_slopes(r, label, weight)
    state.mean_label += (label - state.mean_label) / min(state.residual_rounds, LABEL_MEMORY)
    shift = state.residual_gain * asked.residual
    miss = working_miss(r, label - asked.blend - shift_by(r, r.asked) - shift)
    state.residual_fit = fade * state.residual_fit + weight * asked.residual * (shift + miss)
    state.residual_square = fade * state.residual_square + weight * asked.residual**2
    trust = 1 - GAIN_PRIOR / (GAIN_PRIOR + max(state.residual_rounds - WARM, 0.0))
    is_useful = state.residual_fit > 0 and state.residual_square > 0
    state.residual_gain = min(trust * state.residual_fit / state.residual_square, 1.0) if is_useful else 0.0
