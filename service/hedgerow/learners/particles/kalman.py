"""The Kalman filters inside the learner ``particle``: one for each particle, all stepped together.

The model is  label = base + sum of coefficient_k (value_k − centre_k) + noise.  Input 0 is the intercept. With advice,
the base and input 1 are the experts' mean, and the other inputs are their distances from it.

Covariances are in units of the particle's noise variance and of each input's running scale, so nothing depends on the
units of the data. Arrays run over the particles last, which lets the compiler use vector instructions.
"""

import math
from typing import Any, NamedTuple

from hedgerow.jit import Words, fields, inner, kernel, record, routine, span, words
from hedgerow.learners.interface import Round

FIXED = 2  # Inputs that every tenant has.
MEMORY = 500  # Rounds over which an input's centre and scale are averaged.
INPUT = record(rounds=int, changes=int, calm=int, last=float, centre=float, scale=float, doubt=float)
READING = record(value=float, offset=float, unit=float, standard=float)  # This round: standard = offset / unit.
INPUT_WORDS, READING_WORDS = words(INPUT), words(READING)


class Filters(NamedTuple):
    """An input's row is its INPUT, then for each particle its coefficient and its covariances with inputs 0 to k."""

    fixed_rows: Words
    other_rows: Words
    means: Words  # The rest is scratch for one round.
    variances: Words
    gains: Words  # by input and particle
    readings: Any  # READING records


@kernel
def row_start(n: int, k: int) -> int:
    """The words before the row of input k, with n particles."""
    return k * (INPUT_WORDS + n) + k * (k + 1) // 2 * n


def has_possible_covariances(rows: Words, n: int, inputs: int) -> bool:
    """For imports, given all the rows: whether no variance is negative, and no entry is so large as to overflow."""
    for k in range(FIXED + inputs):
        start = row_start(n, k) + INPUT_WORDS
        covariances = rows[start + n : start + (k + 2) * n]
        if abs(covariances).max() > 1e100 or covariances[-n:].min() < 0:
            return False
    return True


@inner
def row(filters: Filters, k: int) -> Words:
    n = len(filters.means)
    start, length = row_start(n, k), INPUT_WORDS + (k + 2) * n
    if k < FIXED:
        return span(filters.fixed_rows, start, length)
    return span(filters.other_rows, start - len(filters.fixed_rows), length)


@inner
def coefficient(row: Words, n: int) -> Words:
    return span(row, INPUT_WORDS, n)


@inner
def covariance(row: Words, n: int, other: int) -> Words:
    return span(row, INPUT_WORDS + (other + 1) * n, n)


@inner
def read(r: Round, filters: Filters, raw: bool, typical_error: float) -> float:
    """Fill the readings, and return the base. ``raw`` inputs are used as they come."""
    readings, were_zero = filters.readings, r.rounds > 0 and len(r.advice) == 0  # A feature is 0 until it appears.
    base = trust = 0.0
    for i in range(len(r.advice)):
        if not math.isnan(r.advice[i]):
            trust += r.accounts[i].prior
            base += (r.advice[i] - base) * (r.accounts[i].prior / trust)
    for k in range(len(readings)):
        readings[k].value = base if k == 1 and not raw else 0.0
    for i in range(len(r.advice)):
        readings[FIXED + i].value = r.advice[i] - base
    for i in range(0 if len(r.advice) else len(r.features)):
        readings[FIXED + r.features[i].column].value = r.features[i].value
    for k in range(len(readings)):
        reading, known = readings[k], fields(row(filters, k), INPUT)
        unknown = math.isnan(reading.value) or not (raw or known.rounds or were_zero)
        reading.offset = 0.0 if unknown else reading.value - known.centre
        if k == 0 and not raw:
            reading.offset = 1.0
        rounding = 1e-12 * max(abs(known.centre), abs(base)) if k and not raw else 0.0
        if abs(reading.offset) <= rounding:
            reading.offset = 0.0
        # Advice is in the label's units, and differences far below the error say little. A far value counts as
        # nearer than it is, or it would fix its coefficient for good.
        least = typical_error if k and len(r.advice) else 0.0
        far = abs(reading.offset) / min(1.0 + known.changes / 2, 30.0)
        reading.unit = 1.0 if raw else max(known.scale, least, far, rounding, 1e-50)
        reading.standard = reading.offset / reading.unit
    return base


@routine
def forecast(filters: Filters) -> None:
    """Each filter's forecast x·m, its variance 1 + xᵀPx, and the direction Px in which it will learn."""
    _, _, means, variances, gains, readings = filters
    n = len(means)
    for i in range(n):
        means[i], variances[i] = 0.0, 0.0
    for k in range(len(readings)):
        own, x, offset = row(filters, k), readings[k].standard, readings[k].offset
        gain, diagonal, slope = span(gains, k * n, n), covariance(own, n, k), coefficient(own, n)
        for i in range(n):
            means[i] += slope[i] * offset
            gain[i] = diagonal[i] * x
        for j in range(k):
            shared, other_gain, other_x = covariance(own, n, j), span(gains, j * n, n), readings[j].standard
            for i in range(n):
                gain[i] += shared[i] * other_x
            for i in range(n):
                other_gain[i] += shared[i] * x
    for k in range(len(readings)):
        gain, x = span(gains, k * n, n), readings[k].standard
        for i in range(n):
            variances[i] += gain[i] * x
    for i in range(n):
        means[i], variances[i] = min(max(means[i], -1e60), 1e60), 1 + max(variances[i], 0.0)


@routine
def correct(filters: Filters) -> None:
    """Kalman's update, given each filter's error and one over the variance that it ascribes to that error."""
    _, _, errors, precisions, gains, readings = filters
    n = len(errors)
    for k in range(len(readings)):
        own, gain, per_unit = row(filters, k), span(gains, k * n, n), 1 / readings[k].unit
        slope, diagonal, is_broken = coefficient(own, n), covariance(own, n, k), False
        for i in range(n):
            is_broken |= gain[i] * precisions[i] * gain[i] > 2 * diagonal[i]
        for i in range(n if is_broken else 0):  # Rounding has left an impossible covariance, which would blow up.
            if gain[i] * precisions[i] * gain[i] > 2 * diagonal[i]:
                gain[i] = math.copysign(math.sqrt(diagonal[i] / precisions[i]), gain[i])
        for i in range(n):
            slope[i] = min(max(slope[i] + gain[i] * precisions[i] * errors[i] * per_unit, -1e150), 1e150)
        for j in range(k + 1):
            shared, other_gain = covariance(own, n, j), span(gains, j * n, n)
            for i in range(n):
                shared[i] -= gain[i] * precisions[i] * other_gain[i]
        for i in range(n):
            diagonal[i] = max(diagonal[i], 0.0)


@routine
def recentre(filters: Filters, raw: bool, by_features: bool) -> None:
    """Follow each input's centre and scale. The intercept makes up for a centre's move, so no forecast changes."""
    n, readings = len(filters.means), filters.readings
    intercept = coefficient(row(filters, 0), n)
    for k in range(len(readings)):
        own, value, offset = row(filters, k), readings[k].value, readings[k].offset
        known, slope = fields(own, INPUT), coefficient(own, n)
        if raw or k == 0 or math.isnan(value):
            known.rounds += raw or k == 0
            continue
        if known.changes >= 4:  # A glitch moves neither by much.
            offset = min(max(offset, -8 * known.scale), 8 * known.scale)
        if offset and value != known.last:  # A rare feature keeps its scale between appearances.
            known.changes += 1
            known.calm = known.calm + 1 if abs(value - known.last) < 1e-3 * known.scale else 0
            known.scale += (abs(offset) - known.scale) / min(known.changes, MEMORY)
        known.rounds, known.last = known.rounds + 1, value
        shift = offset / min(known.rounds, MEMORY)
        if by_features and known.calm >= 8 and known.changes < 16:  # One of the first values was a glitch.
            shift, known.rounds, known.changes, known.calm, known.scale = value - known.centre, 0, 0, 0, 0.0
        known.centre = value if known.rounds <= 1 else known.centre + shift
        for i in range(n):
            intercept[i] += slope[i] * shift
