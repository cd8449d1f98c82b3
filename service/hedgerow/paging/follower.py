"""The follower: a real cache that obeys a guide, which is a policy's shadow cache, and pays for each change of guide.

It cannot take over the guide's contents, as it loads a page only when that page is asked for. So it keeps its pages in
two queues, those that the guide holds and those that the guide has dropped, and evicts the one dropped longest ago.
Once no dropped page is left, it is the guide's equal.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from hedgerow.jit import Ints, Words, call, fields, kernel, span
from hedgerow.paging import cache as c
from hedgerow.paging.pages import sample
from hedgerow.paging.policies import FIRST, POLICIES, entry_points, number_of

HELD, DROPPED = c.RESIDENT, c.RESIDENT + 1
SHAPE = c.Shape(queues=2)
STRETCH = 2**17  # The most accesses that a policy runs ahead of the follower.
_NO_LOCK = nullcontext()
_NO_LOG = np.empty(0, c.MISS)


@c.lean
def follow(state: Words, pages: Ints, log: c.Log) -> int:
    """Serve pages on which the guide had the misses in ``log``. Returns the follower's misses."""
    follower = c.unlogged(state)
    told = 0
    for page in pages:
        if told < len(log) and log[told].page == page:
            dropped = c.find(follower, log[told].victim)
            if dropped:
                c.move(follower, dropped, DROPPED)
            told += 1
        node = c.find(follower, page)
        if node:
            c.move(follower, node, HELD)
            continue
        if c.is_full(follower):  # The guide is no larger and holds this page, so it lacks one of the follower's.
            c.evict(follower, c.oldest(follower, DROPPED))
        c.admit(follower, page, HELD)
    return follower.head.misses - follower.misses_before


@c.lean
def change_guide(state: Words, guide_state: Words, ahead: c.Log) -> None:
    """Sort the follower's pages by whether a new guide holds them. It has run ahead, with the misses given."""
    follower, guide = c.unlogged(state), c.unlogged(guide_state)
    nodes = follower.nodes
    for node in range(follower.head.first_page, follower.head.used):
        nodes[node].mark = HELD if c.is_resident(guide, c.find(guide, nodes[node].page)) else DROPPED
    for undone in range(len(ahead) - 1, -1, -1):
        nodes[c.find(follower, ahead[undone].victim)].mark = HELD
        nodes[c.find(follower, ahead[undone].page)].mark = DROPPED
    nodes[c.ABSENT].mark = 0
    dropped = c.length(follower, DROPPED)
    for turn in range(follower.head.resident):
        node = c.oldest(follower, DROPPED if turn < dropped else HELD)
        c.move(follower, node, nodes[node].mark)


@c.lean
def discard(state: Words, page: int) -> None:
    """Take a page out of the follower, if it is there."""
    follower = c.unlogged(state)
    node = c.find(follower, page)
    if node:
        c.evict(follower, node)


@kernel
def _serve(state: Words, guide: Words, policy: int, history: Ints, accesses: int, pages: Ints) -> None:
    """Run the policy at the address ``policy``, follow it, and add the pages to the ring ``history``."""
    log = np.empty(min(len(pages), STRETCH), c.MISS)
    for start in range(0, len(pages), STRETCH):
        part = span(pages, start, min(STRETCH, len(pages) - start))
        before = fields(guide, c.HEAD).misses
        call(policy, (guide, part, log))
        follow(state, part, span(log, 0, fields(guide, c.HEAD).misses - before))
    for t in range(len(pages)):
        history[(accesses + t) % len(history)] = pages[t]


def history_length(size: int) -> int:
    """The accesses that a ``NamedFollower`` remembers: 32 for each page, falling to 8 where memory counts."""
    return max(8192, min(32 * size, 2**23), 8 * size)


class NamedFollower:
    """A follower that is told only a policy's name, and runs only that policy.

    A new policy has missed the past, so it is first shown the latest accesses.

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
        self._history = np.zeros(history_length(size), np.int64)
        self.obey(policy)

    @property
    def misses(self) -> int:
        return int(c.header(self.follower)["misses"])

    def obey(self, policy: str, lock: AbstractContextManager[Any] = _NO_LOCK) -> None:
        """Evict as the named policy would, from now on. Other threads may go on serving, under ``lock``, meanwhile."""
        number = number_of(policy)
        name, run, shape, _ = POLICIES[number]
        if name == self.policy:
            return
        with lock:
            past, caught_up = self._since(0), self.accesses
        guide, address = c.start(shape, self.size), int(entry_points()[number])
        run(guide, past, _NO_LOG)
        with lock:
            run(guide, self._since(caught_up), _NO_LOG)
            change_guide(self.follower, guide, _NO_LOG)
            self.policy, self._guide, self._kernel = name, guide, address

    def _since(self, start: int) -> Ints:
        """A copy of the accesses from that one on, as far as they are remembered."""
        count, turn = min(self.accesses - start, len(self._history)), self.accesses % len(self._history)
        wrapped = self._history[len(self._history) - max(count - turn, 0) :]
        return np.concatenate([wrapped, self._history[max(turn - count, 0) : turn]])

    def run(self, ids: Ints) -> None:
        """Serve accesses, given as ``page_ids``."""
        self.serve(sample(ids))

    def serve(self, pages: Ints) -> None:
        """Serve accesses that have been through ``spread``."""
        _serve(self.follower, self._guide, self._kernel, self._history, self.accesses, pages)
        self.accesses += len(pages)
