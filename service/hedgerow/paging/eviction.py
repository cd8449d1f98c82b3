"""The compiled half of a ``FollowerCache``: it takes accesses by id, and says which ids to evict."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.jit import Ints, Words, compiled, fields, rows, span, words, words_at
from hedgerow.paging import cache as c
from hedgerow.paging import follower
from hedgerow.paging.named_follower import BATCH as BATCH
from hedgerow.paging.named_follower import LINKS, NamedFollower, serve_linked
from hedgerow.paging.pages import spread, unspread
from hedgerow.paging.plan import plan_for
from hedgerow.paging.shadows import Shadows

# A cache's `queue` is one array of the waiting ids, then their sizes, then the same as ACCESS records.
_SIZES, _ACCESSES, _ACCESS_WORDS = BATCH, 2 * BATCH, words(c.ACCESS)
# These are over in about the time that it takes to give up the interpreter's lock.
_brief = compiled(_nrt=False, nogil=False)


@_brief
def _make_accesses(queue: Ints, count: int) -> None:
    accesses = rows(span(queue, _ACCESSES, count * _ACCESS_WORDS), c.ACCESS)
    for at in range(count):
        accesses[at].page, accesses[at].size, accesses[at].time = spread(queue[at]), queue[_SIZES + at], 0
        queue[_SIZES + at] = 1


@_brief
def _list_victims(log: Ints, state: Words) -> int:
    """Write over the follower's log the ids that it evicted, and say how many."""
    changes, head, victims = rows(log, c.CHANGE), fields(state, c.HEAD), 0
    for place in range(head.logged):
        if changes[place].evicts:
            log[victims] = unspread(changes[place].victim)
            victims += 1
    head.logged = 0
    return victims


@_brief
def _serve_named(queue: Ints, count: int, log: Ints, links: Ints) -> int:
    _make_accesses(queue, count)
    serve_linked(links, rows(span(queue, _ACCESSES, count * _ACCESS_WORDS), c.ACCESS), rows(log, c.CHANGE))
    return _list_victims(log, words_at(fields(links, LINKS).follower[0], c.HEAD_WORDS))


@_brief
def _next_victim(state: Words) -> int:
    return unspread(follower.next_victim(state))


class Evictor:
    """Write up to ``BATCH`` accesses to ``ids`` and ``sizes``, of which only the last may need room, and ``serve``."""

    def __init__(
        self, capacity: int, policy: str | None, sized: bool, objective: str, policies: Iterable[str] | None
    ) -> None:
        plan = plan_for(capacity, sized=sized, objective=objective, policies=policies, with_curve=False)
        self.chooses, self._sized = policy is None, sized
        self._core: Any = (
            Shadows(plan._replace(shadow_size=capacity))  # So it is never sampled.
            if policy is None
            else NamedFollower(capacity, policy, sized, objective == "bytes")
        )
        self._queue = np.ones(_ACCESSES + BATCH * _ACCESS_WORDS, np.int64)
        self._accesses = self._queue[_ACCESSES:].view(c.ACCESS)
        self.ids, self.sizes = self._queue[:_SIZES].data, self._queue[_SIZES:_ACCESSES].data
        self._prepare()

    def _prepare(self) -> None:
        """Make room for two batches. With sizes, one access may evict every page."""
        if self._sized and not self.chooses:
            self._core.prepare()
        most = 2 * BATCH + self._sized * (int(self._core.follower.head["resident"]) + 2 * BATCH)
        self._changes, self._unprepared = np.empty(most, c.CHANGE), 0
        self._log = self._changes.view(np.int64)
        self._victims = self._log.data

    def serve(self, count: int) -> Sequence[int]:
        """Serve the first accesses. Returns the ids to evict, which are valid until the next call."""
        if self._sized:
            if self._unprepared >= BATCH:
                self._prepare()
            self._unprepared += count
        if not self.chooses:
            victims = _serve_named(self._queue, count, self._log, self._core.links)
        else:
            _make_accesses(self._queue, count)
            self._core.serve(self._accesses[:count], self._changes)
            victims = _list_victims(self._log, self._core.follower.words)
        return (self._victims[0],) if victims == 1 else self._victims[:victims]

    def next_victim(self) -> int:
        return _next_victim(self._core.follower.words)

    @property
    def policy(self) -> str:
        return self._core.policy

    def obey(self, policy: str, lock: AbstractContextManager[Any]) -> None:
        if self.chooses:
            raise InputError("this cache picks its own policy: create it with one, as in FollowerCache(size, 'LRU')")
        self._core.obey(policy, lock)
