"""When each question is asked, and when its truth is known. Times are in microseconds.

A label lands after the questions of its own instant. So a truth that may be used *at* a time is given the microsecond
before it.
"""

import numpy as np

from hedgerow.jit import Ints, Words
from hedgerow.replay.batches import TICK
from hedgerow.replay.panels.keys import groups


class Steps:
    """The distinct times of each series, in order. A series moves one step from each to the next."""

    def __init__(self, series: Ints, times: Words) -> None:
        self._series, self._all = series, np.unique(times)
        self._keys = np.unique(self._key(times))
        owners, self.times = self._keys // (len(self._all) + 1), self._all[self._keys % (len(self._all) + 1) - 1]
        self.first, self.last = owners.searchsorted(series), owners.searchsorted(series, "right") - 1  # by row
        gaps = np.diff(self.times)[np.diff(owners) == 0]
        self.longest = float(gaps.max()) if len(gaps) else float(np.ptp(self._all)) or 1e6

    def place(self, times: Words) -> Ints:
        """By row: the place in ``self.times`` of its series' last time that is not after this one."""
        return self._keys.searchsorted(self._key(times), "right") - 1

    def _key(self, times: Words) -> Ints:
        return self._series * (len(self._all) + 1) + self._all.searchsorted(times, "right")


def horizons(series: Ints, asked: Words, target: Words) -> Words:
    """How many of its series' target times lie after each question, up to its own.

    >>> horizons(np.zeros(4, int), np.array([0.0, 0, 10, 10]), np.array([10.0, 20, 20, 30])).tolist()
    [1.0, 2.0, 1.0, 2.0]
    """
    steps = Steps(series, target)
    return (steps.place(target) - steps.place(asked)).astype(np.float64)


def origins(series: Ints, target: Words, horizon: Words) -> Words:
    """When questions were asked, in a table that does not say: ``horizon`` of the series' steps before the target."""
    steps = Steps(series, target)
    place = steps.place(target) - np.maximum(horizon, 1).astype(np.int64)
    return steps.times[np.maximum(place, steps.first)] - np.maximum(steps.first - place, 0) * steps.longest


def known_at_target(asked: Words, target: Words) -> Words:
    """A truth is known at its target time, unless that time is still being forecast then, as in a nowcast.

    >>> known_at_target(np.array([0.0, 10, 10]), np.array([10.0, 10, 20])).tolist()
    [10.0, 10.0, 19.0]
    """
    group = groups(len(target), target)
    last_asked = np.full(len(target), -np.inf)
    np.maximum.at(last_asked, group, asked)
    return np.maximum(target - 1, last_asked[group])


def known_after_steps(series: Ints, asked: Words, horizon: Words) -> Words:
    """With no target times: when the series has been asked ``horizon`` more times, or else after every question."""
    steps = Steps(series, asked)
    place = steps.place(asked) + np.maximum(horizon, 1).astype(np.int64)
    return np.where(place <= steps.last, steps.times[np.minimum(place, steps.last)] - 1, asked.max())


def by_rows(series: Ints, horizon: Words) -> tuple[Words, Words]:
    """With no times at all, each row takes a tick. The n-th row of a series and horizon belongs to its n-th origin.

    A truth is known after the last row of its series whose origin is before its target.

    >>> [(times / 2000).tolist() for times in by_rows(np.array([0, 0, 0, 0, 1]), np.array([1.0, 2, 1, 2, 1]))]
    [[0.0, 1.0, 2.0, 3.0, 4.0], [1.0, 3.0, 3.0, 3.0, 4.0]]
    """
    rows, group = np.arange(len(series)), groups(len(series), series, horizon)
    order, origin = group.argsort(kind="stable"), np.empty(len(series))
    origin[order] = rows - group[order].searchsorted(group[order])
    steps = Steps(series, origin)
    last = np.zeros(len(steps.times), np.int64)
    np.maximum.at(last, steps.place(origin), series * len(rows) + rows)
    known = np.maximum.accumulate(last)[steps.place(origin + np.maximum(horizon, 1) - 1)] % len(rows)
    return rows.astype(np.float64) * (TICK * 1000.0), known * (TICK * 1000.0)


def delayed(asked: Words, delay: int) -> Words:
    """By row: when the question is asked that comes ``delay`` after it."""
    order, later = asked.argsort(kind="stable"), np.empty(len(asked))
    later[order] = asked[order[np.minimum(np.arange(len(asked)) + delay, len(asked) - 1)]]
    return later
