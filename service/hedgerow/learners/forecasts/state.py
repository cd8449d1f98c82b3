"""What is remembered of each series and each horizon, and a question as the panel's kernels see it."""

from typing import NamedTuple

from hedgerow.jit import Ints, Words, borrowed, inner, record, words
from hedgerow.learners.interface import Round
from hedgerow.learners.losses import loss_of

# The corrections of the experts' mean, each with a gain that is learned.
LOWER_WIDTH, UPPER_WIDTH, MEDIAN, DISAGREEMENT, LAST_ERROR, RECENT_ERROR, LAST_LABEL, ERROR_SIZE = range(8)
CORRECTIONS = 8

# One series, or one horizon. In a panel, a word for each expert follows: how far it led the prediction here.
SERIES = record(
    code=int,  # a hash of its name; 0 while the row is free
    # For the panel. A horizon uses only ``rounds`` and ``gains``.
    rounds=float,
    last_label=float,
    last_error=float,
    recent_error=float,
    asked=float,  # the tenant's rounds when the question of ``last_error`` was asked
    scale=float,  # the recent absolute error
    spread=float,  # the recent spread of the advice
    dissent=float,  # the farthest that a recent label lay from the experts' median, on the side of an expert as far
    error_size=float,  # the recent absolute error, in widths of the experts' quantiles
    stretch=float,  # the logarithm of a factor on the width of its quantiles
    gains=(float, CORRECTIONS),  # added to the panel's
    # For quantiles from errors. A horizon uses only ``errors`` and ``slow``, as a multiple of the series' own.
    errors=float,
    fast=float,  # the mean absolute error, with three lengths of memory
    medium=float,
    slow=float,
    disagreement=float,  # the usual distance of the advice from the prediction
    last_miss=float,
    recent_miss=float,
)
SERIES_WORDS = words(SERIES)

# What a series' past said when a question was asked. Labels that come later must not change it.
HINTS = record(last_error=float, recent_error=float, last_label=float, error_size=float, scale=float, rounds=float)


@borrowed
class Forecast(NamedTuple):
    """A question beside its ``Round``. With numbers as advice, it has one level."""

    levels: Words  # rising
    middle: int  # the place of the level that is the prediction
    scores_middle: bool  # False if that level was added only for the prediction
    table: Words  # a value for each level, for each expert that answered
    places: Ints  # by column: the expert's row in ``table``
    said: Words  # the learner's value for each level
    hints: Words
    series: Words  # a SERIES
    horizon: Words  # another
    series_count: float  # at least 1
    horizon_count: float


@inner
def value_of(f: Forecast, expert: int, k: int) -> float:
    return f.table[f.places[expert] * len(f.levels) + k]


@inner
def share_of(f: Forecast, k: int) -> float:
    """The part that a level has in the loss."""
    if f.scores_middle:
        return 1 / len(f.levels)
    return 0.0 if k == f.middle else 1 / (len(f.levels) - 1)


@inner
def mean_loss(loss: int, f: Forecast, values: Words, start: int, label: float) -> float:
    """The loss of the values for each level that begin at ``values[start]``."""
    total = 0.0
    for k in range(len(f.levels)):
        total += share_of(f, k) * loss_of(loss, f.levels[k], values[start + k], label)
    return total


@inner
def average(r: Round, f: Forecast) -> None:
    """Say the mean of the experts' values for each level, under ``r.weights``. Such means never cross."""
    for k in range(len(f.levels)):
        total, low, high = 0.0, 1e300, -1e300
        for i in range(len(r.weights)):
            if r.weights[i] > 0:
                value = value_of(f, i, k)
                total, low, high = total + r.weights[i] * value, min(low, value), max(high, value)
        f.said[k] = min(max(total, low), high)
