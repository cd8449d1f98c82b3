"""The follower: a real cache that obeys a guide, which is a policy's shadow cache, and pays for each change of guide.

It cannot take over the guide's contents, as it loads a page only when that page is asked for. So it keeps its pages in
two queues, those that the guide holds and those that the guide has dropped, and evicts the one dropped longest ago.
Once no dropped page is left, it is the guide's equal.
"""

import numpy as np

from hedgerow.jit import Ints, Words, call, span
from hedgerow.paging import cache as c
from hedgerow.paging.pages import sample
from hedgerow.paging.policies import FIRST, POLICIES, entry_points, number_of

HELD, DROPPED = c.RESIDENT, c.RESIDENT + 1
SHAPE = c.Shape(queues=2)
HISTORY = 16  # Accesses that a NamedFollower remembers, in cache sizes.
LEAST_HISTORY = 8192


@c.lean
def follow(state: Words, guide_state: Words, policy: int, pages: Ints) -> int:
    """Serve pages from the follower and its guide, whose kernel is at the address ``policy``. Returns the misses."""
    follower, guide = c.parts(state), c.parts(guide_state)
    misses = follower.head.misses
    for t in range(len(pages)):
        evictions = guide.head.evictions
        call(policy, (guide_state, span(pages, t, 1)))
        if guide.head.evictions > evictions:
            dropped = c.find(follower, guide.head.victim)
            if dropped:
                c.move(follower, dropped, DROPPED)
        node = c.find(follower, pages[t])
        if node:
            c.move(follower, node, HELD)
            continue
        if c.is_full(follower):  # The guide is no larger and holds this page, so it lacks one of the follower's.
            c.evict(follower, c.oldest(follower, DROPPED))
        c.admit(follower, pages[t], HELD)
    return follower.head.misses - misses


@c.lean
def change_guide(state: Words, guide_state: Words) -> None:
    """Sort the follower's pages by whether the new guide holds them."""
    follower, guide = c.parts(state), c.parts(guide_state)
    lengths = c.length(follower, DROPPED), c.length(follower, HELD)
    for turn in range(lengths[0] + lengths[1]):
        node = c.oldest(follower, DROPPED if turn < lengths[0] else HELD)
        held = c.is_resident(guide, c.find(guide, follower.nodes[node].page))
        c.move(follower, node, HELD if held else DROPPED)


@c.lean
def discard(state: Words, page: int) -> None:
    """Take a page out of the follower, if it is there."""
    follower = c.parts(state)
    node = c.find(follower, page)
    if node:
        c.evict(follower, node)


@c.lean
def _list_pages(state: Words, pages: Ints) -> None:
    follower = c.parts(state)
    count = 0
    for queue in (DROPPED, HELD):
        node = c.oldest(follower, queue)
        while node != queue:
            pages[count] = follower.nodes[node].page
            count += 1
            node = follower.nodes[node].newer


@c.lean
def _remember(history: Ints, accesses: int, pages: Ints) -> None:
    for t in range(len(pages)):
        history[(accesses + t) % len(history)] = pages[t]


class NamedFollower:
    """A follower that is told only a policy's name, and runs only that policy.

    A new policy has missed the past, so it is first shown the pages in the cache and then the latest accesses.

    >>> follower = NamedFollower(2, "FIFO")
    >>> follower.run(np.array([1, 2, 1]))
    >>> follower.obey("LRU")
    >>> follower.run(np.array([3, 1]))
    >>> follower.misses
    3
    """

    def __init__(self, size: int, policy: str = FIRST) -> None:
        self.size, self.policy, self.accesses = c.checked(size), "", 0
        self.follower = c.start(SHAPE, size)
        self._history = np.zeros(max(LEAST_HISTORY, HISTORY * size), np.int64)
        self.obey(policy)

    @property
    def misses(self) -> int:
        return int(c.header(self.follower)["misses"])

    def obey(self, policy: str) -> None:
        """Evict as the named policy would, from now on."""
        number = number_of(policy)
        if POLICIES[number].name == self.policy:
            return
        resident = np.empty(c.header(self.follower)["resident"], np.int64)
        _list_pages(self.follower, resident)
        guide, turn = c.start(POLICIES[number].shape, self.size), self.accesses % len(self._history)
        for pages in (resident, self._history[turn : self.accesses], self._history[:turn]):
            POLICIES[number].run(guide, pages)
        change_guide(self.follower, guide)
        self.policy, self._guide, self._kernel = POLICIES[number].name, guide, entry_points()[number]

    def run(self, ids: Ints) -> None:
        """Serve accesses, given as ``page_ids``."""
        self.serve(sample(ids))

    def serve(self, pages: Ints) -> None:
        """Serve accesses that have been through ``spread``."""
        follow(self.follower, self._guide, self._kernel, pages)
        _remember(self._history, self.accesses, pages)
        self.accesses += len(pages)
