"""A backtest of the policy feed on a trace."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.jit import Ints
from hedgerow.paging.belady import next_uses, optimal_misses
from hedgerow.paging.follower import NamedFollower
from hedgerow.paging.pages import sample
from hedgerow.paging.shadows import Shadows, Switch, Tally

FULL_SIZE = 1_000_000  # Larger caches are sampled.
FORESIGHT = 50_000_000  # The most accesses that are kept for Belady's rule, which needs about 25 bytes for each.


class Backtest:
    """Shadows, and a real cache that obeys them.

    With no ``delay`` that cache runs beside the shadows. With one, it gets only the policy's name, that many accesses
    late. Under sampling it is scaled down like the shadows, and so is the delay.

    >>> test = Backtest(100, delay=1000)
    >>> test.run(np.arange(20_000) % 120)
    >>> result = test.result()
    >>> result["policies"]["LRU"], result["policies"]["Belady"] < result["misses"] < 5000
    (20000, True)
    """

    def __init__(self, size: int, delay: int = 0, shadow_size: int = FULL_SIZE) -> None:
        self.shadows, self.delay = Shadows(size, shadow_size), delay
        self.switches = [Switch(0, self.shadows.policy)]  # Dated in sampled accesses.
        self._late = NamedFollower(self.shadows.shadow_size) if delay else None
        self._in_flight: deque[Switch] = deque()
        self._seen: list[Ints] = []

    def run(self, ids: Ints) -> None:
        """Serve the next accesses, given as ``page_ids``."""
        pages = sample(ids, self.shadows.rate)
        switches = self.shadows.serve(pages, len(ids))
        self.switches += switches
        if self._late:
            self._follow_late(self._late, pages, switches)
        if self.shadows.sampled > FORESIGHT:
            self._seen.clear()
        else:
            self._seen.append(pages.copy())

    def _follow_late(self, follower: NamedFollower, pages: Ints, switches: Sequence[Switch]) -> None:
        lag = round(self.delay * self.shadows.rate)
        self._in_flight += (Switch(sent + lag, policy) for sent, policy in switches)
        while self._in_flight and self._in_flight[0].accesses <= follower.accesses + len(pages):
            arrival, policy = self._in_flight.popleft()
            before, pages = np.split(pages, [arrival - follower.accesses])
            follower.serve(before)
            follower.obey(policy)
        follower.serve(pages)

    def tally(self) -> Tally:
        total = self.shadows.total()
        return total._replace(misses=self._scaled(self._late.misses)) if self._late else total

    def optimum(self) -> int | None:
        """Belady's misses, unless the trace is too long to keep."""
        if not self._seen:
            return None
        self._seen = [np.concatenate(self._seen)]
        return self._scaled(optimal_misses(next_uses(self._seen[0]), self.shadows.shadow_size))

    def _scaled(self, misses: int) -> int:
        return self.shadows.estimate(misses, self.shadows.accesses)

    def shares(self) -> dict[str, float]:
        """The share of the trace for which each policy led."""
        ends = [*(switch.accesses for switch in self.switches[1:]), self.shadows.sampled]
        shares = dict.fromkeys(self.shadows.weights, 0.0)
        for (start, policy), end in zip(self.switches, ends, strict=True):
            shares[policy] += (end - start) / max(self.shadows.sampled, 1)
        return shares

    def result(self) -> dict[str, Any]:
        """What ``hedgerow paging --json`` prints."""
        tally, optimum = self.tally(), self.optimum()
        return {
            "requests": tally.accesses,
            "misses": tally.misses,
            "policies": tally.policies | ({} if optimum is None else {"Belady": optimum}),
            "gain_over_lru": tally.gain_over_lru,
            "best_policy": tally.best,
            "policy": self.shadows.policy,
            "switches": self.shadows.switches,
            "shares": self.shares(),
            "size": self.shadows.size,
            "delay": self.delay,
            "sample_rate": self.shadows.rate,
        }
