"""When records were written, on topics where they carry their producers' clocks.

A log is in order of arrival, so the right stamps never fall. The longest run of stamps that agrees with that, and
with the worker's own knowledge of when the records appeared, is believed. The others take a neighbour's time.
"""

from bisect import bisect_right

import numpy as np

from hedgerow.jit import Ints

TOLERANCE = 2000  # Milliseconds that an honest stamp may be off, through batching and skew.
_SECONDS = 10**11  # Below this a stamp is before 1974, so it is in seconds, or missing.


def arrival_times(stamps: Ints, earliest: int, latest: int, *, ends_log: bool) -> Ints:
    """Times that never fall, for records known to have arrived between `earliest` (0 if unknown) and `latest`.

    >>> day, now = 86_400_000, 1_800_000_000_000
    >>> stamps = now - 3 * day + np.array([0, 10, day, 20, -now // 2, 30])
    >>> (arrival_times(stamps, 0, now, ends_log=True) - stamps[0]).tolist()
    [0, 10, 10, 20, 20, 30]
    """
    latest = max(earliest, latest)
    believed = np.flatnonzero((stamps >= max(earliest - TOLERANCE, _SECONDS)) & (stamps <= latest + TOLERANCE))
    if not len(believed):
        return np.full(len(stamps), latest if ends_log or not earliest else earliest)
    if (np.diff(stamps[believed]) < 0).any():
        believed = believed[_longest_rise(stamps[believed].tolist())]
    times = np.full(len(stamps), stamps[believed[0]])
    times[believed] = stamps[believed]
    return np.maximum.accumulate(times).clip(earliest, latest)


def _longest_rise(stamps: list[int]) -> list[int]:
    """The places of a longest subsequence that never falls, by patience sorting."""
    tops: list[int] = []
    places: list[int] = []
    before: list[int] = []
    for place, stamp in enumerate(stamps):
        pile = bisect_right(tops, stamp)
        before.append(places[pile - 1] if pile else -1)
        tops[pile : pile + 1], places[pile : pile + 1] = [stamp], [place]
    run = [places[-1]]
    while before[run[-1]] >= 0:
        run.append(before[run[-1]])
    return run[::-1]
