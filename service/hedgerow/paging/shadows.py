"""A shadow cache for each policy, the selector over them, and a follower that obeys it at once."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Ints, words
from hedgerow.paging import cache as c
from hedgerow.paging import curve, selector, stretch
from hedgerow.paging.follower import FOLLOWER
from hedgerow.paging.pages import accesses_of, in_sample, requested
from hedgerow.paging.plan import OBJECTIVES, Plan
from hedgerow.paging.policy import address
from hedgerow.paging.selector import SELECTOR
from hedgerow.paging.state import FIRST_SLOTS, NO_LOG, CacheState


class Tally(NamedTuple):
    """Misses out of some accesses, or missed bytes out of their bytes."""

    requested: int
    missed: int  # The follower's, the cost of switching included.
    policies: dict[str, int]  # The candidates' and LRU's.
    best: str  # Of the candidates.
    curve: dict[int, float]  # LRU's ratio, by capacity.

    @property
    def gain_over_lru(self) -> float:
        return 1 - self.missed / self.policies["LRU"] if self.policies["LRU"] else 0.0


class Switch(NamedTuple):
    """``policy`` leads once ``served`` accesses of the sample have been served."""

    served: int
    policy: str


class Shadows:
    """All the policies at once. Results do not depend on how accesses are batched.

    A cache of more than ``plan.shadow_size`` pages is scaled down, with a like share of the pages, and its misses are
    estimates. With sizes the number of pages is not known ahead, so the sample is halved whenever it grows too large.

    >>> from hedgerow.paging.plan import plan_for
    >>> shadows = Shadows(plan_for(100))
    >>> _ = shadows.run(np.arange(10_000) % 120)  # A loop that does not fit.
    >>> shadows.total().policies["LRU"], shadows.total().missed < 2500
    (10000, True)
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, self.names = plan, [policy.name for policy in plan.shadowed]
        self.rate = 1.0 if plan.sized else plan.shadow_size / plan.capacity
        self.accesses, self.bytes = 0, 0.0  # Of all pages, in the sample or not.
        self._state = np.zeros(words(SELECTOR))
        self.selector: Any = self._state.view(SELECTOR)[0]
        selector.start(self.selector, plan.candidates, plan.sized, OBJECTIVES[plan.objective])
        selector.set_scale(self.selector, 1 if plan.sized else plan.shadow_size)
        capacity, saves_bytes = plan.capacity if plan.sized else plan.shadow_size, plan.objective == "bytes"
        self.caches = {
            policy.name: CacheState(policy, scale * capacity, plan.sized, saves_bytes) for policy, scale in plan.caches
        }
        self.follower = self.caches[FOLLOWER.name]
        self.until_review = selector.SHORTEST_ROUND  # With sizes: the accesses before the scale is looked at again.
        self._longest = min(32 * plan.shadow_size + 4096, stretch.LONGEST)
        self._batch = 0  # The length of the latest. Only shadows that get long batches take the room for them.
        self.link()

    def link(self) -> None:
        """Make room for a stretch, and tell the kernel where the caches are."""
        self._links = np.zeros((len(self.names) + 2, 3), np.int64)
        for link, state in zip(self._links, self.caches.values(), strict=False):
            state.reserve(self._room_wanted())
            link[:] = *state.place, 0 if state is self.follower else address(state.policy, state.sized)
        self._spare = stretch.least_spare(self._links)

    def _room_wanted(self) -> int:
        """With sizes, any access may need a node. A stretch should be long enough to pay for loading each cache."""
        pages = int(self.caches["LRU"].head["resident"])
        ample = min(max(2 * pages, min(self._batch, stretch.LONG // 2)), self.plan.shadow_size // 4)
        return min(max(2 * FIRST_SLOTS, pages, ample), stretch.LONGEST)

    def _make_room(self) -> None:
        self._spare = stretch.least_spare(self._links)
        if self._spare < self._room_wanted():
            self.link()

    @property
    def nbytes(self) -> int:
        return self._state.nbytes + sum(state.words.nbytes for state in self.caches.values())

    def run(self, ids: Ints, sizes: Ints | None = None, times: Ints | None = None) -> list[Switch]:
        """Serve accesses, given as ``page_ids``. Without a budget in bytes, a size only tells a deletion."""
        return [switch for accesses in self.take(ids, sizes, times) for switch in self.serve(accesses)]

    def take(self, ids: Ints, sizes: Ints | None = None, times: Ints | None = None) -> Iterator[c.Accesses]:
        """Count accesses, and give them for ``serve`` a block at a time, as the system is slow to map a large array."""
        length = int(stretch.LONGEST / max(self.rate, 1 / 16))
        for start in range(0, len(ids), length):
            block = slice(start, start + length)
            some_sizes, some_times = (column if column is None else column[block] for column in (sizes, times))
            accesses = accesses_of(ids[block], some_sizes, some_times, self.plan.sized)
            count, size = requested(accesses)
            self.accesses, self.bytes = self.accesses + count, self.bytes + size
            yield accesses

    def serve(self, accesses: c.Accesses, follower_log: c.Log = NO_LOG) -> list[Switch]:
        """Serve those of the accesses that are in the sample. They have been counted."""
        return [switch for _, switches in self.stretches(accesses, follower_log) for switch in switches]

    def stretches(
        self, accesses: c.Accesses, follower_log: c.Log = NO_LOG
    ) -> Iterator[tuple[c.Accesses, list[Switch]]]:
        """``serve``, a stretch at a time. ``rate`` may have been halved after any of them."""
        accesses, sized = in_sample(accesses, self.rate), self.plan.sized
        self._batch = len(accesses)
        while len(accesses):
            length = min(self._longest, self._spare, self.until_review) if sized else self._longest
            part, accesses, rate = accesses[:length], accesses[length:], self.rate
            space = stretch.log_space() if len(part) >= stretch.LONG else NO_LOG
            switches = stretch.advance(self._state, self._links, part, follower_log, space)
            if sized:
                self._spare, self.until_review = self._spare - len(part), self.until_review - len(part)
                if not self.until_review:
                    self._review()
                if self._spare < FIRST_SLOTS // 2:
                    self._make_room()
            yield part, [Switch(served, self.names[leader]) for served, leader in switches]
            accesses = accesses if self.rate == rate else in_sample(accesses, self.rate)

    def _review(self) -> None:
        """With sizes: keep the number of pages within ``shadow_size``, and fit the selector to it."""
        choice, most = self.selector, self.plan.shadow_size
        while most < self.plan.capacity and self._fullest() > 0.75 * most and self.follower.head["capacity"] > 1:
            self.rate /= 2
            for state in self.caches.values():
                state.halve(self.rate)
            self.link()
            for name in ("epochs", "earlier", "losses", "long_run", "followed", "led"):
                choice[name] /= 2
        lru = self.caches["LRU"].head
        mean_size = float(lru["held"] / lru["resident"] if lru["resident"] else lru["capacity"])
        pages = int(min(lru["capacity"] / mean_size, most, max(choice["served"], 1)))
        selector.set_scale(choice, max(pages, 1), mean_size)
        self.until_review = int(min(choice["served"], max(4096, 16 * pages), max(FIRST_SLOTS, most // 4)))
        self._make_room()

    def _fullest(self) -> float:
        """The most pages that any cache knows of, for each cache size that it may remember."""
        caches = self.plan.caches
        return max(self.caches[it.name].head["known"] / (scale * (1 + it.shape.ghosts)) for it, scale in caches)

    @property
    def served(self) -> int:
        """The accesses and deletions that fell in the sample."""
        return int(self.selector["served"])

    @property
    def policy(self) -> str:
        """The policy to use now."""
        return self.names[self.selector["leader"]]

    @property
    def switches(self) -> int:
        return int(self.selector["switches"])

    @property
    def weights(self) -> dict[str, float]:
        return self._by_candidate(self.selector["weights"])

    @property
    def shares(self) -> dict[str, float]:
        """The share of the accesses for which each policy led."""
        return self._by_candidate(self.selector["led"] / (self.selector["led"].sum() or 1))

    def _by_candidate(self, values: NDArray[Any]) -> dict[str, float]:
        return dict(zip(self.names[: len(self.plan.candidates)], values.tolist(), strict=False))

    def total(self, measure: str | None = None, recent: bool = False) -> Tally:
        """Of ``misses`` or ``bytes``, by default the objective. ``recent`` is the epochs that the selector remembers.

        Misses are scaled up by the sampling rate, and not by the accesses sampled, which a few hot pages throw off.
        """
        plan, place = self.plan, OBJECTIVES[measure or self.plan.objective]
        lately, ever = selector.sums(self._state, place).tolist()
        counts, whole = lately if recent else ever, (self.accesses, self.bytes)[place]
        scale = whole / ever[selector.REQUESTS] if ever[selector.REQUESTS] else 0.0
        asked = round(scale * counts[selector.REQUESTS] if recent else whole)
        missed = [min(round(count / self.rate), asked) for count in counts[: len(self.names)]]
        follower = min(round(counts[selector.FOLLOWER] / self.rate), asked)
        best = self.names[missed.index(min(missed[: len(plan.candidates)]))]
        curve_asked = (scale * counts[selector.CURVE_REQUESTS] or 1) * self.rate
        points = zip(curve.SCALES, counts[selector.CURVE :], strict=True) if plan.with_curve else ()
        ratios = {int(times * plan.capacity): min(max(count / curve_asked, 0.0), 1.0) for times, count in points}
        ratios.pop(0, None)
        return Tally(asked, follower, dict(zip(self.names, missed, strict=True)), best, ratios)
