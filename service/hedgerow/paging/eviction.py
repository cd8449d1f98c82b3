"""The compiled half of a ``FollowerCache``: it takes accesses by id, and says which ids to evict."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Final

import numpy as np
from numba import types

from hedgerow.errors import InputError
from hedgerow.jit import Words, address_of, compiled, fields, record, rows, words, words_at
from hedgerow.paging import cache as c
from hedgerow.paging import follower
from hedgerow.paging.named_follower import BATCH as BATCH
from hedgerow.paging.named_follower import LINKS, NamedFollower, serve_linked
from hedgerow.paging.pages import spread, unspread
from hedgerow.paging.plan import plan_for
from hedgerow.paging.shadows import Shadows

NO_ID = -1  # Ids are Python's hashes, and no hash is -1.
# The addresses of the list of waiting accesses and of the evictor's arrays, and what the kernels count.
# A kernel is given only the address of this record, as each argument adds to the time of a call.
_SHARED = record(waiting=int, accesses=int, log=int, links=int, served=int, victims=int)
_SERVED, _VICTIMS = 4, 5  # Their places in the record.
_INT = np.dtype(np.int64)
_SHARED_WORDS, _LINKS_WORDS, _ACCESS_WORDS, _CHANGE_WORDS = map(words, (_SHARED, LINKS, c.ACCESS, c.CHANGE))
# These keep the interpreter's lock, so no other thread changes the list while they read it.
_brief = compiled(_nrt=False, nogil=False, forceinline=True)

# From CPython's stable interface. An object is given by its address, and none of these returns a new reference.
_word = types.intp
_list_length = types.ExternalFunction("PyList_Size", _word(_word))
_list_item = types.ExternalFunction("PyList_GetItem", _word(_word, _word))
_set_slice = types.ExternalFunction("PyList_SetSlice", types.intc(_word, _word, _word, _word))
_tuple_item = types.ExternalFunction("PyTuple_GetItem", _word(_word, _word))
_integer = types.ExternalFunction("PyLong_AsSsize_t", _word(_word))


@_brief
def _take_waiting(shared_at: int, id: int) -> int:
    """Move a batch from the list to the array of accesses, and end it with ``id``, if any. Returns its length."""
    shared = fields(words_at(shared_at, _SHARED_WORDS), _SHARED)
    accesses = rows(words_at(shared.accesses, BATCH * _ACCESS_WORDS), c.ACCESS)
    count = min(_list_length(shared.waiting), BATCH - (id != NO_ID))
    for at in range(count):
        pair = _list_item(shared.waiting, at)
        accesses[at].page, accesses[at].size = spread(_integer(_tuple_item(pair, 0))), _integer(_tuple_item(pair, 1))
    if count and _set_slice(shared.waiting, 0, count, 0):
        raise MemoryError
    if id != NO_ID:
        accesses[count].page, accesses[count].size = spread(id), 1
        count += 1
    shared.served += count
    return count


@_brief
def _list_victims(shared_at: int, follower_at: int) -> int:
    """Write over the follower's log the ids that it evicted. Returns the id if there is just one."""
    shared = fields(words_at(shared_at, _SHARED_WORDS), _SHARED)
    head = fields(words_at(follower_at, c.HEAD_WORDS), c.HEAD)
    log = words_at(shared.log, head.logged * _CHANGE_WORDS)
    changes, ids, victims = rows(log, c.CHANGE), rows(log, _INT), 0
    for place in range(head.logged):
        if changes[place].evicts:
            ids[victims] = unspread(changes[place].victim)
            victims += 1
    head.logged, shared.victims = 0, victims
    return ids[0] if victims == 1 else NO_ID


@_brief
def _serve_named(shared_at: int, id: int) -> int:
    shared = fields(words_at(shared_at, _SHARED_WORDS), _SHARED)
    links = rows(words_at(shared.links, _LINKS_WORDS), _INT)
    accesses = rows(words_at(shared.accesses, _take_waiting(shared_at, id) * _ACCESS_WORDS), c.ACCESS)
    serve_linked(links, accesses, rows(words_at(shared.log, _CHANGE_WORDS), c.CHANGE))  # Any length but 0 will do.
    return _list_victims(shared_at, fields(links, LINKS).follower[0])


@_brief
def _next_victim(state: Words) -> int:
    return unspread(follower.next_victim(state))


@cache
def _compiled_serve() -> Callable[[int, int], int]:
    return _serve_named.compile((types.int64, types.int64))  # type: ignore[attr-defined]


class Evictor:
    """``serve(evictor.address, id)`` runs up to ``BATCH`` accesses: those in ``waiting``, then one of size 1 to ``id``.

    Give ``NO_ID`` to run only those waiting. It returns the evicted id if there is exactly one, and otherwise
    ``NO_ID``. ``victims`` gives them all.
    With sizes, ``prepare`` must be called again once ``BATCH`` accesses have been served.
    """

    serve: Callable[[int, int], int]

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
        self.waiting: Final[list[tuple[int, int]]] = []  # Each is an id and a size. Kernels rely on that form.
        self._accesses, self._words = np.zeros(BATCH, c.ACCESS), np.zeros(_SHARED_WORDS, np.int64)
        self._shared: Any = self._words.view(_SHARED)[0]
        self._counts, self.address = self._words.data, address_of(self._words)
        self._shared["waiting"], self._shared["accesses"] = id(self.waiting), self._accesses.ctypes.data
        if isinstance(self._core, Shadows):
            self.serve = self._serve_shadows
        else:  # Calling the compiled function itself skips numba's look at the types of the arguments.
            self._shared["links"] = address_of(self._core.links)
            self.serve = _compiled_serve()
        self.prepare()

    def prepare(self) -> None:
        """Make room for two batches. With sizes, one access may evict every page."""
        most = 2 * BATCH + self._sized * (int(self._core.follower.head["resident"]) + 2 * BATCH)
        log = np.empty(most * _CHANGE_WORDS, np.int64)
        self._changes, self._victims, self._shared["log"] = log.view(c.CHANGE), log.data, address_of(log)
        if self._sized and not self.chooses:
            self._core.prepare()

    def _serve_shadows(self, address: int, id: int) -> int:
        self._core.serve(self._accesses[: _take_waiting(address, id)], self._changes)
        return _list_victims(address, address_of(self._core.follower.words))

    @property
    def served(self) -> int:
        """The accesses and deletions so far."""
        return self._counts[_SERVED]

    def victims(self) -> list[int]:
        """The ids that the latest ``serve`` evicted."""
        return self._victims[: self._counts[_VICTIMS]].tolist()

    def next_victim(self) -> int:
        return _next_victim(self._core.follower.words)

    @property
    def policy(self) -> str:
        return self._core.policy

    def obey(self, policy: str, lock: AbstractContextManager[Any]) -> None:
        if self.chooses:
            raise InputError("this cache picks its own policy: create it with one, as in FollowerCache(size, 'LRU')")
        self._core.obey(policy, lock)
