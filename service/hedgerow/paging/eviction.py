"""The compiled half of a ``FollowerCache``: it takes accesses by id, and says which ids to evict."""

import struct
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any

import numpy as np
from numba import typeof, types

from hedgerow.errors import InputError
from hedgerow.jit import Words, address_of, compiled, fields, record, rows, span, words, words_at
from hedgerow.paging import cache as c
from hedgerow.paging import follower
from hedgerow.paging.named_follower import BATCH as BATCH
from hedgerow.paging.named_follower import LINKS, NamedFollower, serve_linked
from hedgerow.paging.pages import spread, unspread
from hedgerow.paging.plan import plan_for
from hedgerow.paging.shadows import Shadows

# An access is handed over as the bytes of its id and its size.
pack: Callable[[int, int], bytes] = struct.Struct("=qq").pack
PACKED_BYTES = 16

_PACKED, _INT = record(id=int, size=int), np.dtype(np.int64)
_LINKS_WORDS, _ACCESS_WORDS, _CHANGE_WORDS = words(LINKS), words(c.ACCESS), words(c.CHANGE)
# These are over in about the time that it takes to give up the interpreter's lock.
_brief = compiled(_nrt=False, nogil=False)


@_brief
def _unpack(packed: bytes, space: Words) -> None:
    given, accesses = rows(span(packed, 0, len(packed)), _PACKED), rows(space, c.ACCESS)
    for at in range(len(given)):
        accesses[at].page, accesses[at].size, accesses[at].time = spread(given[at].id), given[at].size, 0


@_brief
def _list_victims(log: Words, state: Words) -> int:
    """Write over the follower's log the ids that it evicted, and say how many."""
    changes, ids, head, victims = rows(log, c.CHANGE), rows(log, _INT), fields(state, c.HEAD), 0
    for place in range(head.logged):
        if changes[place].evicts:
            ids[victims] = unspread(changes[place].victim)
            victims += 1
    head.logged = 0
    return victims


@_brief
def _serve_named(links_at: int, space_at: int, log_at: int, packed: bytes) -> int:
    """Arrays come as addresses, which are the quickest arguments. The log's length is never looked at, but for 0."""
    links, log = rows(words_at(links_at, _LINKS_WORDS), _INT), words_at(log_at, _CHANGE_WORDS)
    space = words_at(space_at, len(packed) // PACKED_BYTES * _ACCESS_WORDS)
    _unpack(packed, space)
    serve_linked(links, rows(space, c.ACCESS), rows(log, c.CHANGE))
    return _list_victims(log, words_at(fields(links, LINKS).follower[0], c.HEAD_WORDS))


@_brief
def _next_victim(state: Words) -> int:
    return unspread(follower.next_victim(state))


@cache
def _undispatched(kernel: Any, *examples: Any) -> Callable[..., Any]:
    """A kernel for arguments like these. Calling it skips numba's look at their types, which is slow for bytes."""
    return kernel.compile(
        tuple(types.float64[::1] if example is np.ndarray else typeof(example) for example in examples)
    )


class Evictor:
    """``serve`` takes up to ``BATCH`` packed accesses, and returns how many of ``victims`` it has filled with ids.

    With sizes, ``prepare`` must be called again once ``BATCH`` accesses have been served.
    """

    serve: Callable[[bytes], int]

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
        self._space = np.empty(BATCH * _ACCESS_WORDS)
        self._accesses = self._space.view(c.ACCESS)
        self.prepare()

    def prepare(self) -> None:
        """Make room for two batches. With sizes, one access may evict every page."""
        most = 2 * BATCH + self._sized * (int(self._core.follower.head["resident"]) + 2 * BATCH)
        self._log = np.empty(most * _CHANGE_WORDS)
        self._changes, self.victims = self._log.view(c.CHANGE), self._log.view(np.int64).data
        if self.chooses:
            self.serve = self._serve_shadows
            return
        if self._sized:
            self._core.prepare()
        addresses = map(address_of, (self._core.links, self._space, self._log))
        self.serve = partial(_undispatched(_serve_named, 0, 0, 0, b""), *addresses)

    def _serve_shadows(self, packed: bytes) -> int:
        _undispatched(_unpack, b"", np.ndarray)(packed, self._space)
        self._core.serve(self._accesses[: len(packed) // PACKED_BYTES], self._changes)
        return _list_victims(self._log, self._core.follower.words)

    def next_victim(self) -> int:
        return _next_victim(self._core.follower.words)

    @property
    def policy(self) -> str:
        return self._core.policy

    def obey(self, policy: str, lock: AbstractContextManager[Any]) -> None:
        if self.chooses:
            raise InputError("this cache picks its own policy: create it with one, as in FollowerCache(size, 'LRU')")
        self._core.obey(policy, lock)
