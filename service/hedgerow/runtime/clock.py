"""The embedded runner's clock, which does not follow a host's clock that jumps and returns."""

import logging
import time

log = logging.getLogger(__name__)

SLACK = 2000  # ms by which the host's clock may be adjusted and be believed at once
BELIEVE_AFTER = 3_600_000  # ms for which a larger jump must last
LONG_STOP, SETTLING = 3_600_000, 120_000  # After a stop that seems this long, deadlines stand still for this long.
_ELAPSED = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # The first also counts a machine's sleep.


def _elapsed() -> int:
    return time.clock_gettime_ns(_ELAPSED) // 1_000_000


class SteadyClock:
    """Milliseconds since 1970: the host's time at the start, plus the time that has passed.

    ``stored`` is the time of the last commit, if there was one. A host that boots with a wrong time looks like a
    long stop, so after one the clock allows a while for the host's time to be put right.
    """

    def __init__(self, stored: int | None) -> None:
        self._started = _elapsed()
        self._offset = time.time_ns() // 1_000_000 - self._started
        self._jump: tuple[int, int] | None = None  # the host's offset, and when it was first seen
        self._held = stored if stored and self._started + self._offset > stored + LONG_STOP else None

    def read(self) -> tuple[int, int]:
        """The time, and the time up to which deadlines may be applied."""
        elapsed = _elapsed()
        offset = time.time_ns() // 1_000_000 - elapsed
        if self._held and elapsed > self._started + SETTLING:
            self._held = None
        if abs(offset - self._offset) <= SLACK:
            self._offset, self._jump = offset, None
        elif self._held and self._held <= elapsed + offset < elapsed + self._offset:  # The time has been put right.
            self._offset, self._jump, self._held = offset, None, None
        elif self._jump is None or abs(offset - self._jump[0]) > SLACK:
            log.warning(
                "the host's clock jumped by %.0f s, which counts only if it lasts", (offset - self._offset) / 1000
            )
            self._jump = offset, elapsed
        elif elapsed > self._jump[1] + BELIEVE_AFTER:
            log.warning("following the host's clock, by %.0f s", (offset - self._offset) / 1000)
            self._offset, self._jump = offset, None
        now = elapsed + self._offset
        return now, self._held or now
