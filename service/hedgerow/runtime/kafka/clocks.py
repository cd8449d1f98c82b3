"""The present time, and when records were written, although any one clock may be wrong.

Time decides what expires, and an expiry cannot be taken back. So no clock is believed alone: not a producer's, not a
broker's, and not this host's.
"""

import logging
import time
from bisect import bisect_right
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

log = logging.getLogger(__name__)

CLOSE = 250  # Milliseconds by which a broker's stamp may be ahead and be taken as it is.
TOLERANCE = 2000  # Milliseconds that an honest stamp may be off, through batching and skew.
_SECONDS = 10**11  # Below this a stamp is before 1974, so it is in seconds, or missing.
_REMEMBERED = 30  # Seconds for which a broker's last reading counts.


class Clock:
    """The service's time, in milliseconds since 1970: the monotonic clock plus an offset.

    Each broker that stamps a write gives a reading of that offset, and so does this host's wall clock. The offset
    drifts along with the brokers that agree with it. It jumps only when most of the readings agree on another, and a
    jump forward, which would expire what is pending, also needs this host among them.
    """

    def __init__(self) -> None:
        self._offset = _host_offset()
        self._readings: dict[int, tuple[float, float]] = {}  # by broker: its offset, and when it was heard
        self._settled = False
        self._reached = 0
        self._wrong: set[str] = set()

    def now(self) -> int:
        return self.at(time.monotonic())

    def at(self, monotonic: float) -> int:
        return int(monotonic * 1000 + self._offset)

    def skew(self, broker: int) -> int:
        """How far a broker's clock is ahead. It is 0 if that is little, or unknown."""
        ahead = self._readings[broker][0] - self._offset if broker in self._readings else 0
        return int(ahead) if abs(ahead) > CLOSE else 0

    def recall(self, reached: int) -> None:
        """Learn from stored state of a time that the service has reached before."""
        self._reached = max(self._reached, reached)

    def take_reading(self, broker: int, stamp: int, sent: float) -> None:
        """Take the append time of a write that left at `sent` on the monotonic clock, and has just returned."""
        heard = time.monotonic()
        least, most = stamp - heard * 1000, stamp - sent * 1000
        before = self._readings[broker][0] if broker in self._readings else self._offset
        self._readings[broker] = min(max(before, least), most), heard

    def adjust(self) -> None:
        """Set the clock by the readings so far."""
        recent = time.monotonic() - _REMEMBERED
        brokers = {f"broker {node}": offset for node, (offset, heard) in self._readings.items() if heard > recent}
        if not brokers:
            return
        host = _host_offset()
        readings = [*brokers.values(), host]
        majority = [it for it in readings if 2 * len(_near(it, readings)) > len(readings)]
        if not self._settled:
            self._offset, self._settled = majority[0] if majority else self._first_guess(readings), True
        elif majority and not _near(self._offset, majority) and (majority[0] < self._offset or host in majority):
            log.warning(
                "most clocks agree that the time is %+.1f s from what it was", (majority[0] - self._offset) / 1e3
            )
            self._offset = majority[0]
        if agreeing := _near(self._offset, list(brokers.values())):
            self._offset = median_low(agreeing)
        errors = {name: it - self._offset for name, it in (brokers | {"this host": host}).items()}
        wrong = {name for name, error in errors.items() if abs(error) > TOLERANCE}
        for name in wrong - self._wrong:
            log.warning("the clock of %s is off by %+.1f s, and is not believed", name, errors[name] / 1000)
        self._wrong = wrong

    def _first_guess(self, readings: list[float]) -> float:
        """With no majority: the earliest time that is not before the stored state, or for a new service a broker's."""
        possible = [it for it in readings if time.monotonic() * 1000 + it > self._reached - TOLERANCE]
        return min(possible) if possible and self._reached else median_low(readings[:-1])


def _host_offset() -> float:
    return (time.time() - time.monotonic()) * 1000


def _near(offset: float, readings: list[float]) -> list[float]:
    return [reading for reading in readings if abs(reading - offset) <= TOLERANCE / 2]


def arrival_times(stamps: NDArray[np.int64], earliest: int, latest: int, *, ends_log: bool) -> NDArray[np.int64]:
    """Times that never fall, for records known to have arrived between `earliest` (0 if unknown) and `latest`.

    A log is in order of arrival, so the right stamps never fall. The longest run of stamps that agrees with that, and
    with the two limits, is believed. The others take a neighbour's time.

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
