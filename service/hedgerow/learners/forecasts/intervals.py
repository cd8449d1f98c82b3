"""Quantiles around a prediction, from the tenant's own errors.

An error is taken to be a shift plus a scale times a standard error. The scale is the series' mean absolute error, times
a factor for the horizon, and raised or lowered by how large its latest errors are and how much the experts disagree.
The shift follows the series' latest errors. The standard errors of all series share one histogram.

Each error is judged by what was known when its question was asked, so slow labels make the quantiles wider, and never
make them swing. What is left of any miscalibration is taken out slowly, by moving the level that is looked up.
"""

import math

import numpy as np

from hedgerow.events.base import LARGEST
from hedgerow.events.settings import MOST_LEVELS
from hedgerow.jit import Words, fields, inner, record, routine, span
from hedgerow.learners.forecasts import regression
from hedgerow.learners.forecasts.state import SERIES
from hedgerow.learners.losses import limit

BINS, STEP, FINE = 192, 1 / 16, 4.0  # The bins are even in asinh(FINE * error), and reach 50 scales to either side.
_CENTRES = (np.arange(BINS) + 0.5 - BINS / 2) * STEP
_LAPLACE = np.exp(-abs(np.sinh(_CENTRES)) / FINE) * np.cosh(_CENTRES)
PRIOR_ERRORS = 20.0
PRIOR = PRIOR_ERRORS * _LAPLACE / _LAPLACE.sum()
FAST, MEDIUM, SLOW, RECENT = 4, 24, 1000, 16  # errors in a series' running means
HISTOGRAM_MEMORY, GAIN_MEMORY, CALIBRATION_MEMORY = 700, 2000, 2000
WARM = 5  # errors, before which a scale is only a guess
TAIL = 0.05  # The scale's gains are learned from the errors beyond this share of either end.
SIGNS, SHIFTS = 3, 2

ERRORS = {
    "errors": float,
    "delay": float,  # the errors that come between a question and its own
    "ratio": float,  # the mean absolute error over ``first_guess``, which gives a new series its scale
    "histogram": (float, BINS),
    "scale_model": (float, regression.size(SIGNS)),
    "shift_model": (float, regression.size(SHIFTS)),
    "excess": (float, MOST_LEVELS),  # by level: how far the coverage has been above it, in log odds
}
POOL = record(**ERRORS)
# What was known when a question was asked.
ASKED = record(
    errors=float,
    disagreement=float,
    usual=float,  # the series' scale
    plain=float,  # times the horizon's factor
    scale=float,
    shift=float,
    signs=(float, SIGNS),  # of a larger scale
    misses=(float, SHIFTS),  # the last error and the recent one, in scales
    tails=(float, 2),
)


@inner
def first_guess(prediction: float, disagreement: float) -> float:
    return disagreement + 0.01 * abs(prediction)


@inner
def dot(gains: Words, values: Words) -> float:
    total = 0.0
    for j in range(len(values)):
        total += gains[j] * values[j]
    return total


@routine
def standard_quantile(histogram: Words, total: float, level: float) -> float:
    left, at = level * total, 0
    while at < BINS - 1 and left > histogram[at] + PRIOR[at]:
        left, at = left - histogram[at] - PRIOR[at], at + 1
    return math.sinh((at + min(left / (histogram[at] + PRIOR[at]), 1.0) - BINS / 2) * STEP) / FINE


@routine
def note(pooled: Words, row: Words, horizon_row: Words, noted: Words, prediction: float, disagreement: float) -> None:
    """Work out a question's shift and scale."""
    pool, asked = fields(pooled, POOL), fields(noted, ASKED)
    series, horizon = fields(row, SERIES), fields(horizon_row, SERIES)
    guess = first_guess(prediction, disagreement) * (pool.ratio if pool.errors else 1.0)
    if series.slow > 0:
        guess = min(guess, 10 * series.slow)
        asked.signs[0] = math.log((series.fast / series.slow + 0.2) / 1.2)
        asked.signs[1] = math.log((series.medium / series.slow + 0.2) / 1.2)
    if series.disagreement > 0:
        asked.signs[2] = limit(math.log((disagreement / series.disagreement + 0.3) / 1.3), 2.0)
    asked.errors, asked.disagreement = pool.errors, disagreement
    asked.usual = (series.errors * series.slow + guess) / (series.errors + 1)
    asked.plain = asked.usual * (horizon.errors * horizon.slow + WARM) / (horizon.errors + WARM)
    asked.scale = asked.plain * math.exp(limit(dot(pool.scale_model, asked.signs), 3.0))
    if asked.scale > 0:
        asked.misses[0] = limit(series.last_miss / asked.scale, 10.0)
        asked.misses[1] = limit(series.recent_miss / asked.scale, 10.0)
    asked.shift = asked.scale * dot(pool.shift_model, asked.misses)


@routine
def answer(pooled: Words, noted: Words, prediction: float, levels: Words, quantiles: Words) -> None:
    pool, asked, total, least = fields(pooled, POOL), fields(noted, ASKED), PRIOR_ERRORS, -LARGEST
    histogram = span(pool.histogram, 0, BINS)
    for count in histogram:
        total += count
    asked.tails[0] = standard_quantile(histogram, total, TAIL)
    asked.tails[1] = standard_quantile(histogram, total, 1 - TAIL)
    for k in range(len(levels)):
        level = levels[k] / (levels[k] + (1 - levels[k]) * math.exp(pool.excess[k]))
        value = prediction + asked.shift + asked.scale * standard_quantile(histogram, total, level)
        least = quantiles[k] = min(max(value, least), LARGEST)


@routine
def calibrate(pooled: Words, levels: Words, quantiles: Words, label: float) -> None:
    """The more questions are in flight, the slower the levels move: their answers have yet to show the last move."""
    pool = fields(pooled, POOL)
    for k in range(len(levels)):
        below = (label < quantiles[k]) + levels[k] * (label == quantiles[k])
        step = (below - levels[k]) / (levels[k] * (1 - levels[k])) / (CALIBRATION_MEMORY + 10 * pool.delay)
        pool.excess[k] = limit(pool.excess[k] + step, 1.5)


@routine
def learn_pooled(pooled: Words, noted: Words, error: float, series_count: float) -> None:
    pool, asked = fields(pooled, POOL), fields(noted, ASKED)
    pool.delay += (max(pool.errors - asked.errors, 0.0) - pool.delay) / min(pool.errors + 1, RECENT)
    if asked.errors < WARM or not asked.scale > 0:
        return
    standard = limit((error - asked.shift) / asked.scale, 1e6)
    for at in range(BINS):
        count = pool.histogram[at]
        pool.histogram[at] = count * (1 - 1 / (HISTOGRAM_MEMORY + 4 * series_count)) if count > 1e-30 else 0.0
    pool.histogram[int(min(max(math.asinh(FINE * standard) / STEP + BINS / 2, 0), BINS - 1))] += 1
    doubt = 1 + pool.delay / series_count / 10  # Errors that wait together go together.
    model, signs = span(pool.scale_model, 0, len(pool.scale_model)), span(asked.signs, 0, SIGNS)
    now = (error - asked.shift) / (asked.plain * math.exp(limit(dot(model, signs), 3.0)))
    fit(model, signs, 2 * (2 * TAIL - (not asked.tails[0] <= now <= asked.tails[1])), 10 * doubt)
    model, misses = span(pool.shift_model, 0, len(pool.shift_model)), span(asked.misses, 0, SHIFTS)
    fit(model, misses, limit(dot(model, misses) - error / asked.scale, 5.0), 30 * doubt)


@inner
def fit(model: Words, inputs: Words, slope: float, ridge: float) -> None:
    regression.forget(model, len(inputs), 1 - 1 / GAIN_MEMORY)
    regression.add(model, inputs, slope, 1.0)
    for j in range(len(inputs)):
        regression.improve(model, len(inputs), j, ridge)


@routine
def learn_scales(pooled: Words, row: Words, horizon_row: Words, noted: Words, prediction: float, error: float) -> None:
    pool, asked, series = fields(pooled, POOL), fields(noted, ASKED), fields(row, SERIES)
    size, disagreement = abs(error - asked.shift), asked.disagreement
    known = max(series.slow, series.fast) if series.errors > 2 else 10 * asked.scale
    if known > 0 and pool.errors > 2:
        size, error = min(size, 10 * known), limit(error, 20 * known)
    if series.disagreement > 0:
        disagreement = min(disagreement, 10 * series.disagreement)
    pool.errors, series.errors = pool.errors + 1, series.errors + 1
    guess = first_guess(prediction, asked.disagreement)
    if guess > 0:
        ratio = min(size / guess, 10 * pool.ratio if pool.ratio else 1e6)
        pool.ratio += (ratio - pool.ratio) / min(pool.errors, SLOW)
    series.fast += (size - series.fast) / min(series.errors, FAST)
    series.medium += (size - series.medium) / min(series.errors, MEDIUM)
    series.slow += (size - series.slow) / min(series.errors, SLOW)
    if series.slow > 10 * series.medium > 0:  # A wild start must not be remembered for long.
        series.slow = 10 * series.medium
    series.disagreement += (disagreement - series.disagreement) / min(series.errors, SLOW)
    series.last_miss = error
    series.recent_miss += (error - series.recent_miss) / min(series.errors, RECENT)
    if asked.errors >= WARM and asked.usual > 0:
        horizon = fields(horizon_row, SERIES)
        horizon.errors += 1
        horizon.slow += (min(size / asked.usual, 20.0) - horizon.slow) / min(horizon.errors, SLOW)
