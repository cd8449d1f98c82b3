"""What the router remembers, for the tenant and for each arm, and the views through which its kernels read that.

state   STATE | a SLOT for each feature with a full covariance | each bucket's largest number
row     ARM | its regression
work    the slots' values | their gains | the slots' index | an ESTIMATE for each arm

Without context there is only the intercept's slot, and there are no buckets.
"""

from typing import Any

import numpy as np

from hedgerow.jit import Words, inner, record, rows, span, words
from hedgerow.learners.bandits.regression import BUCKETS, INDEX, SLOT, SLOTS, Regression
from hedgerow.learners.interface import Round

STATE = record(
    labels=float,  # since the start, or since a start that was spoiled by a wild loss
    origin=float,  # the first loss, from which all others are measured
    lowest=float,
    highest=float,
    early=(float, 2),  # the range of the losses from the third to the WARM_UP-th
    level=float,  # the recent mean loss
    noise=float,  # the recent variance of the errors
    delay=float,  # the recent mean number of labels between a question and its own
    features=int,  # the slots in use, besides the intercept's
)
ARM = record(
    labels=float,  # their effective number, since it last forgot
    noise=float,
    lowest=float,  # of its losses
    highest=float,
    tried_at=float,  # the tenant's rounds at its last label
    better=float,  # the odds that its losses have fallen
    worse=float,
    share=float,  # its recent mean chance
    importance=(float, 2),  # the sums of its logged labels' weights, and of their squares
)
ESTIMATE = record(mean=float, variance=float, noise=float, index=float, hashed=float, hashed_variance=float)
STATE_WORDS, ARM_WORDS, SLOT_WORDS, ESTIMATE_WORDS = map(words, (STATE, ARM, SLOT, ESTIMATE))
WORK, _BYTE = 2 * SLOTS + INDEX // 8, np.dtype(np.uint8)  # The estimates follow so many words.


@inner
def arm_words(r: Round, i: int) -> Words:
    size = len(r.experts) // len(r.advice)
    return span(r.experts, i * size, size)


@inner
def has_context(r: Round) -> bool:
    return len(r.state) > STATE_WORDS + SLOT_WORDS


@inner
def regression_of(r: Round, i: int) -> Regression:
    row, n = arm_words(r, i), SLOTS if has_context(r) else 1
    end = ARM_WORDS + n + n * n
    return Regression(span(row, ARM_WORDS, n), span(row, ARM_WORDS + n, n * n), span(row, end, len(row) - end))


@inner
def slots_of(r: Round, count: int) -> Any:
    return rows(span(r.state, STATE_WORDS, count * SLOT_WORDS), SLOT)


@inner
def largest_of(r: Round) -> Words:
    return span(r.state, len(r.state) - BUCKETS, BUCKETS)


@inner
def index_of(r: Round) -> Any:
    return rows(span(r.work, 2 * SLOTS, INDEX // 8), _BYTE)


@inner
def estimates_of(r: Round) -> Any:
    return rows(span(r.work, WORK, ESTIMATE_WORDS * len(r.advice)), ESTIMATE)
