"""Other ways to put a 90% interval around a prediction. Each takes the errors, and gives the two ends as errors.

At a delay of n, row t knows the errors up to row t - 1 - n.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
MISS = 0.1


def windows(values: Array, delay: int, size: int) -> Iterator[list[float]]:
    """For each row, the last values that it knows, sorted."""
    known: list[float] = []
    listed = values.tolist()
    for last in range(-1 - delay, len(listed) - 1 - delay):
        if last >= 0:
            insort(known, listed[last])
        if last >= size:
            del known[bisect_left(known, listed[last - size])]
        yield known or [0.0]


def quantile(known: list[float], level: float) -> float:
    return known[min(max(int(level * (len(known) + 1)), 0), len(known) - 1)]


def around(radii: list[float]) -> Array:
    return np.outer(np.maximum(radii, 0), [-1, 1])


def tracking(errors: Array, delay: int, step: float) -> Array:
    """Quantile tracking, with steps in proportion to the largest of the last 100 errors."""
    radii, radius = [], 0.0
    for row, known in enumerate(windows(abs(errors), delay, 100)):
        if (last := row - 1 - delay) >= 0:
            radius += step * known[-1] * ((abs(errors[last]) > radii[last]) - MISS)
        radii.append(radius)
    return around(radii)


def adaptive_conformal(errors: Array, delay: int) -> Array:
    radii, miss = [], MISS
    for row, known in enumerate(windows(abs(errors), delay, 2000)):
        if (last := row - 1 - delay) >= 0:
            miss += 0.005 * (MISS - (abs(errors[last]) > radii[last]))
        radii.append(quantile(known, 1 - miss))
    return around(radii)


def last_absolute(errors: Array, delay: int) -> Array:
    return around([quantile(known, 1 - MISS) for known in windows(abs(errors), delay, 200)])


def last_signed(errors: Array, delay: int) -> Array:
    return np.array([(quantile(it, MISS / 2), quantile(it, 1 - MISS / 2)) for it in windows(errors, delay, 2000)])


def by_river(errors: Array, delay: int) -> Array:
    """River's ``RegressionJackknife`` at its defaults, around a model that predicts an error of 0."""
    from river import conf, dummy, stats

    model, ends = conf.RegressionJackknife(dummy.StatisticRegressor(stats.Mean()), confidence_level=1 - MISS), []
    model.regressor.learn_one = lambda x, y: None  # The prediction must stay the one that all are given.
    for last in range(-1 - delay, len(errors) - 1 - delay):
        if last >= 0:
            model.learn_one({}, errors[last])
        interval = model.predict_one({}, with_interval=True)
        ends.append((interval.lower, interval.upper))
    return np.array(ends)


def by_mapie(errors: Array, delay: int) -> Array:
    """MAPIE's split conformal intervals on all the errors known, refitted every 20 rows, as each fit is slow."""
    from mapie.regression import SplitConformalRegressor
    from sklearn.dummy import DummyRegressor

    nothing, ends = np.zeros((len(errors), 1)), np.zeros((len(errors), 2))
    zero = DummyRegressor(strategy="constant", constant=0.0).fit(nothing, errors)
    for known in range(20, len(errors) - delay, 20):
        model = SplitConformalRegressor(zero, confidence_level=1 - MISS).conformalize(nothing[:known], errors[:known])
        ends[known + delay : known + delay + 20] = model.predict_interval(nothing[:1])[1][0, :, 0]
    return ends


LIBRARIES = {"MAPIE": by_mapie, "River": by_river}
PEERS: dict[str, Callable[[Array, int], Array]] = {
    **{f"tracking {step}": partial(tracking, step=step) for step in (0.01, 0.05, 0.1)},
    "adaptive conformal": adaptive_conformal,
    "last 200 absolute": last_absolute,
    "last 2,000 signed": last_signed,
}


def score(ends: Array, errors: Array) -> tuple[float, float]:
    """The mean interval score, and the coverage."""
    outside = np.maximum(ends[:, 0] - errors, 0) + np.maximum(errors - ends[:, 1], 0)
    return float(np.mean(ends[:, 1] - ends[:, 0] + 2 / MISS * outside)), float(np.mean(outside == 0))
