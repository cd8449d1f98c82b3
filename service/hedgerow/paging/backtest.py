"""A backtest of the policy feed on a trace."""

from collections import deque
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from hedgerow.jit import Ints
from hedgerow.paging.belady import next_uses, optimal_misses
from hedgerow.paging.cache import Accesses
from hedgerow.paging.named_follower import NamedFollower
from hedgerow.paging.plan import Plan
from hedgerow.paging.records import curve_points
from hedgerow.paging.shadows import Shadows, Switch, Tally

FORESIGHT = 50_000_000  # The most accesses that are kept for Belady's rule, which needs about 25 bytes for each.


class Backtest:
    """Shadows, and a real cache that obeys them.

    With no ``delay`` that cache runs beside the shadows. With one, it gets only the policy's name, that many accesses
    late. Under sampling it is scaled down like the shadows, and so is the delay.

    >>> from hedgerow.paging.plan import plan_for
    >>> test = Backtest(plan_for(100), delay=1000)
    >>> test.run(np.arange(20_000) % 120)
    >>> result = test.result()
    >>> result["policies"]["LRU"], result["policies"]["Belady"] < result["misses"] < 5000
    (20000, True)
    """

    def __init__(self, plan: Plan, delay: int = 0) -> None:
        self.shadows, self.delay = Shadows(plan), delay
        self.switches = [Switch(0, self.shadows.policy)]
        capacity, saves_bytes = int(self.shadows.follower.head["capacity"]), plan.objective == "bytes"
        self._late = NamedFollower(capacity, self.shadows.policy, plan.sized, saves_bytes) if delay else None
        self._in_flight: deque[Switch] = deque()
        self._seen: list[Ints] | None = None if plan.sized else []  # For Belady's rule, which knows no sizes.

    def run(self, ids: Ints, sizes: Ints | None = None, times: Ints | None = None) -> None:
        """Serve the next accesses, given as ``page_ids``."""
        shadows, rate = self.shadows, self.shadows.rate
        for part, switches in chain.from_iterable(map(shadows.stretches, shadows.take(ids, sizes, times))):
            self.switches += switches
            if self._late:
                self._follow_late(self._late, part, switches, round(self.delay * rate))
                while rate > shadows.rate:
                    self._late.halve()
                    rate /= 2
            if self._seen is None or shadows.served > FORESIGHT or not part["size"].all():
                self._seen = None
            else:
                self._seen.append(part["page"].copy())

    def _follow_late(self, follower: NamedFollower, accesses: Accesses, switches: Sequence[Switch], lag: int) -> None:
        self._in_flight += (Switch(sent + lag, policy) for sent, policy in switches)
        while self._in_flight and self._in_flight[0].served <= follower.accesses + len(accesses):
            arrival, policy = self._in_flight.popleft()
            before, accesses = np.split(accesses, [max(0, arrival - follower.accesses)])
            follower.serve(before)
            follower.obey(policy)
        follower.serve(accesses)

    def tally(self, measure: str | None = None) -> Tally:
        """Of ``misses`` or ``bytes``, by default the objective."""
        measure = measure or self.shadows.plan.objective
        total, late = self.shadows.total(measure), self._late
        if not late:
            return total
        return total._replace(missed=self._scaled(late.missed_bytes if measure == "bytes" else late.misses, total))

    def optimum(self) -> int | None:
        """Belady's misses, unless the trace has sizes or deletions, or is too long to keep."""
        if not self._seen:
            return None
        self._seen = [np.concatenate(self._seen)]
        misses = optimal_misses(next_uses(self._seen[0]), self.shadows.plan.shadow_size)
        return self._scaled(misses, self.shadows.total())

    def _scaled(self, missed: float, total: Tally) -> int:
        return min(round(missed / self.shadows.rate), total.requested)

    def result(self) -> dict[str, Any]:
        """What ``hedgerow paging --json`` prints."""
        shadows, plan = self.shadows, self.shadows.plan
        misses, scored, optimum = self.tally("misses"), self.tally(), self.optimum()
        result: dict[str, Any] = {
            "requests": misses.requested,
            "misses": misses.missed,
            "policies": misses.policies | ({} if optimum is None else {"Belady": optimum}),
            "objective": plan.objective,
            "gain_over_lru": scored.gain_over_lru,
            "best_policy": scored.best,
            "policy": shadows.policy,
            "switches": shadows.switches,
            "shares": shadows.shares,
            "cache_bytes" if plan.sized else "size": plan.capacity,
            "delay": self.delay,
            "sample_rate": shadows.rate,
        }
        if plan.sized:
            size = self.tally("bytes")
            result |= {"bytes": size.requested, "missed_bytes": size.missed, "policies_missed_bytes": size.policies}
        measures = ["misses", "bytes"][: 1 + plan.sized]
        tallies = [shadows.total(measure, recent) for measure in measures for recent in (False, True)]
        return result | {"miss_ratio_curve": curve_points(*tallies)}
