"""One arm's Bayesian linear regression of its loss on the context, at a bounded cost.

The first features to appear each get one of SLOTS, and a full covariance. Numbers among them are squashed, which tames
heavy tails, and standardised. Further features are hashed to BUCKETS, and have only a variance each.

Variances are in units of the noise's variance, so no scale of losses is assumed. An arm stores what its labels have
``explained`` of the prior covariance, so that a new arm is all zeros. Its coefficients are those for a prior mean of 0,
and ``mean_at`` tells how much to add of the true prior mean, which is the tenant's recent loss.
"""

import math
from typing import Any, NamedTuple

from hedgerow.jit import Words, borrowed, inner, record, routine, span
from hedgerow.jit.vectors import dot
from hedgerow.learners.context import identity, is_text

SLOTS, BUCKETS = 80, 4096  # Slot 0 is the intercept, whose prior variance is 1.
INDEX = 512  # bytes, in the table that finds a feature's slot
SLOT = record(identity=int, is_text=int, prior=float, sizes=float, log_size=float, mean=float, variance=float)
NUMBERS_PRIOR = 1.8  # the prior variance of all the numbers of a question together
HASHED_PRIOR = 0.25
FARTHEST = 2.5  # standard deviations
MEMORY = 5000  # labels, in the means and variances of features
DRIFT = 1e-8  # the part of the prior variance that each label gives back


@borrowed
class Regression(NamedTuple):
    """Views of one arm's row."""

    coefficients: Words
    explained: Words  # a square matrix
    hashed: Words  # for each bucket: its coefficient, and the part of its prior variance that is explained


@inner
def entry_of(slots: Any, index: Any, code: int) -> int:
    """The place in ``index`` that has a feature's slot, or else the empty one that would. It is a hash table."""
    entry = (code >> 8) & (INDEX - 1)
    while index[entry] and slots[index[entry]].identity != code:
        entry = (entry + 1) & (INDEX - 1)
    return entry


@inner
def find_slot(slots: Any, index: Any, feature: Any) -> int:
    """The slot of a feature, or 0."""
    return index[entry_of(slots, index, identity(feature))]


@routine
def fill_index(slots: Any, index: Any) -> None:
    for entry in range(INDEX):
        index[entry] = 0
    for place in range(1, len(slots)):
        index[entry_of(slots, index, slots[place].identity)] = place


@routine
def admit(slots: Any, index: Any, used: int, features: Any) -> int:
    """Give free slots to new features, numbers first, and return how many slots are now used."""
    for texts in (False, True):
        for feature in features:
            if used < len(slots) and is_text(feature) == texts and feature.value != 0:
                entry = entry_of(slots, index, identity(feature))
                if not index[entry]:
                    slot, index[entry], used = slots[used], used, used + 1
                    slot.identity, slot.is_text = identity(feature), texts
                    slot.prior = 1 / math.sqrt(len(features)) if texts else NUMBERS_PRIOR / max(len(features), 3)
    return used


@inner
def squash(slot: Any, value: float, learning: bool) -> float:
    """Like a logarithm, but near 0 like the value itself. The unit is the geometric mean of the slot's sizes."""
    size, sizes = math.log(abs(value)), min(slot.sizes + 1, MEMORY)
    log_size = slot.log_size + (size - slot.log_size) / sizes
    if learning:
        slot.sizes, slot.log_size = sizes, log_size
    ratio = math.exp(min(size - log_size, 100.0))
    return math.copysign(math.log(ratio + math.sqrt(ratio * ratio + 1)), value)


@routine
def encode(slots: Any, index: Any, features: Any, labels: float, learning: bool, x: Words) -> int:
    """Fill ``x`` with the value of each slot, and return how many features have no slot.

    The statistics of a number take in the present value, and are stored only if ``learning``.
    """
    for i in range(len(x)):
        x[i] = 0.0
    unslotted = 0
    for feature in features:
        if feature.value != 0:
            place = find_slot(slots, index, feature)
            x[place] = 1.0 if is_text(feature) or not place else squash(slots[place], feature.value, learning)
            unslotted += place == 0
    x[0], step = 1.0, 1 / min(labels + 1, MEMORY)
    for i in range(1, len(slots)):
        slot, value = slots[i], x[i]
        if not slot.is_text:
            away = (1 - step) * (value - slot.mean)
            variance = (1 - step) * slot.variance + step * away * (value - slot.mean)
            x[i] = min(max(away / math.sqrt(variance), -FARTHEST), FARTHEST) if variance > 1e-24 else 0.0
            if learning:
                slot.mean, slot.variance = value - away, variance
    return unslotted


@inner
def hash_feature(feature: Any, largest: Words, unslotted: int) -> tuple[int, float]:
    """The bucket and the value of a feature that has no slot. ``largest`` has each bucket's largest number so far."""
    bucket = (identity(feature) >> 8) & (BUCKETS - 1)
    value = 1.0 if is_text(feature) else feature.value / max(largest[bucket], abs(feature.value))
    return bucket, value / math.sqrt(math.sqrt(unslotted))


@inner
def mean_at(arm: Regression, x: Words) -> tuple[float, float]:
    """The arm's loss at ``x`` for a prior mean of 0, and the weight that the prior mean still has."""
    return dot(arm.coefficients, x, len(x)), 1 - dot(arm.explained, x, len(x))


@inner
def prior_of(slots: Any, i: int) -> float:
    return slots[i].prior if i else 1.0


@inner
def row_of(arm: Regression, i: int) -> Words:
    return span(arm.explained, i * len(arm.coefficients), len(arm.coefficients))


@routine
def variance_at(arm: Regression, slots: Any, x: Words) -> float:
    """The variance of that. It reads half of the symmetric matrix."""
    variance = 0.0
    for i in range(len(x)):
        row = row_of(arm, i)
        variance += x[i] * ((prior_of(slots, i) - row[i]) * x[i] - 2 * dot(row, x, i))
    return max(variance, 1e-12)


@routine
def find_gains(arm: Regression, slots: Any, x: Words, gains: Words) -> float:
    """Fill ``gains`` with the covariance times ``x``, and return what ``variance_at`` does."""
    for i in range(len(x)):
        gains[i] = prior_of(slots, i) * x[i] - dot(row_of(arm, i), x, len(x))
    return max(dot(gains, x, len(x)), 1e-12)


@inner
def update(arm: Regression, slots: Any, gains: Words, error: float, trust: float) -> None:
    """Kalman's step, with the ``gains`` of ``find_gains``. ``trust`` is 1 / the variance of the error."""
    n, root = len(gains), math.sqrt(trust)
    for i in range(n):
        arm.coefficients[i] += trust * gains[i] * error
        gains[i] *= root  # So that the matrix stays exactly symmetric.
    for i in range(n):
        row, gain = row_of(arm, i), gains[i]
        for j in range(n):
            row[j] += gain * gains[j]
        row[i] -= DRIFT * prior_of(slots, i)
