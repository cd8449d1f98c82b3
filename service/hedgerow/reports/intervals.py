"""A 95% interval for the difference between two mean losses, from their sums over consecutive periods of time.

All that happens in one period is summed first, so the series of a panel may depend on each other in any way. For the
dependence between periods, the variance is the mean square of the lowest cosine transforms of the residuals, with
Student's t: the equal-weighted cosine estimator of Lazarus, Lewis, Stock and Watson (2018). The more persistent the
residuals are, the fewer cosines are used. Losses often have heavy tails, so the interval is widened to hold the one
that is found without the most influential period.
"""

import math

import numpy as np

from hedgerow.jit import Words, compiled

LEAST_PERIODS = 4
STUDENT = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179)  # by degrees of freedom
OWN, OWN_WEIGHT, OTHER, OTHER_WEIGHT = range(4)


def excess_interval(periods: Words, relative: bool) -> tuple[float, float] | None:
    """For how much larger our mean loss is than the other's: as a share of the other's if ``relative``.

    A row of ``periods`` has our total loss and its weight, then the other's. None if there are too few rows.

    >>> losses = 10 + np.random.default_rng(0).normal(size=(100, 2))
    >>> periods = np.stack([losses[:, 0] - 1, np.ones(100), losses[:, 1], np.ones(100)], axis=1)
    >>> [round(end, 1) for end in excess_interval(periods, relative=False)]
    [-1.5, -0.8]
    """
    low, high = _widened(np.ascontiguousarray(periods, np.float64), bool(relative))
    return (low, high) if math.isfinite(low + high) else None


@compiled()
def _totals(periods: Words, without: int) -> tuple[float, float, float, float]:
    own = own_weight = other = other_weight = 0.0
    for t in range(len(periods)):
        if t != without:
            own, own_weight = own + periods[t, OWN], own_weight + periods[t, OWN_WEIGHT]
            other, other_weight = other + periods[t, OTHER], other_weight + periods[t, OTHER_WEIGHT]
    return own, own_weight, other, other_weight


@compiled()
def _widened(periods: Words, relative: bool) -> tuple[float, float]:
    own, own_weight, other, other_weight = _totals(periods, -1)
    centre, most, influential = _excess(own / own_weight, other / other_weight, relative), -1.0, -1
    for t in range(len(periods)):
        ours = (own - periods[t, OWN]) / (own_weight - periods[t, OWN_WEIGHT])
        theirs = (other - periods[t, OTHER]) / (other_weight - periods[t, OTHER_WEIGHT])
        change = abs(_excess(ours, theirs, relative) - centre)
        if not change <= most and not math.isnan(most):  # NaN is a period that holds all the loss.
            most, influential = change, t
    low, high = _ends(periods, relative, -1, LEAST_PERIODS)
    lower, higher = _ends(periods, relative, influential, LEAST_PERIODS - 1)
    return (lower if lower < low else low), (higher if higher > high else high)


@compiled()
def _excess(own: float, other: float, relative: bool) -> float:
    return own / other - 1 if relative else own - other


@compiled()
def _ends(periods: Words, relative: bool, without: int, least: int) -> tuple[float, float]:
    """A ratio is taken on the log scale, unless our loss is 0."""
    own, own_weight, other, other_weight = _totals(periods, without)
    own, other, residuals, count = own / own_weight, other / other_weight, np.empty(len(periods)), 0
    if relative and other == 0:  # All of the other's loss was in the period that is left out.
        return (0.0, 0.0) if own == 0 else (0.0, math.inf)
    logs = relative and own > 0
    own_unit, other_unit = own if logs else 1.0, other if relative else 1.0
    for t in range(len(periods)):
        if t != without and periods[t, OWN_WEIGHT] + periods[t, OTHER_WEIGHT] > 0:
            residuals[count] = (periods[t, OWN] - own * periods[t, OWN_WEIGHT]) / own_weight / own_unit
            residuals[count] -= (periods[t, OTHER] - other * periods[t, OTHER_WEIGHT]) / other_weight / other_unit
            count += 1
    if count < least:
        return math.nan, math.nan
    reach, centre = _reach(residuals, count), _excess(own, other, relative)
    if logs:
        return own / other * math.exp(-reach) - 1, own / other * math.exp(reach) - 1
    return max(centre - reach, -1.0) if relative else centre - reach, centre + reach


@compiled()
def _reach(residuals: Words, count: int) -> float:
    """Half the width of the interval for the sum of these residuals."""
    squares = products = 0.0
    for t in range(count):
        squares += residuals[t] ** 2
        products += residuals[t] * residuals[t - 1] if t else 0.0
    if not squares:
        return 0.0
    persistence = products / squares
    persistence = min(max(persistence + (1 + 3 * persistence) / count, 0.0), 1.0)  # The plain estimate is too low.
    independent = count * (1 - persistence) / (1 + persistence)
    cosines, variance = int(min(max(min(independent / 3, 0.6 * count ** (2 / 3)), 2), len(STUDENT))), 0.0
    for frequency in range(1, cosines + 1):
        transform = 0.0
        for t in range(count):
            transform += math.cos(math.pi * frequency * (t + 0.5) / count) * residuals[t]
        variance += 2 * transform**2 / cosines
    return STUDENT[cosines - 1] * math.sqrt(variance)
