"""The half of a ``FollowerCache`` that runs the policies: it hears of the keys that were used, and evicts."""

from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any, Final

import numpy as np

from hedgerow.errors import InputError
from hedgerow.jit import Words, address_of, fields, record, rows, span, words, words_at
from hedgerow.jit.direct import direct
from hedgerow.paging import cache as c
from hedgerow.paging import follower, key_table
from hedgerow.paging.key_table import KEYS, brief
from hedgerow.paging.named_follower import BATCH as BATCH
from hedgerow.paging.named_follower import LINKS, PLACE, NamedFollower, serve_linked
from hedgerow.paging.plan import Plan
from hedgerow.paging.shadows import Shadows
from hedgerow.paging.state import CacheState


def _place_of(layout: Any, name: str) -> int:
    return layout.fields[name][1] // 8


# A kernel is given only the address of this record, as each argument adds to the time of a call.
_SHARED = record(
    **{name: KEYS[name] for name in KEYS.names or ()}, accesses=PLACE, log=PLACE, links=PLACE, taken=int, served=int
)
_SHARED_WORDS = words(_SHARED)
# Python finds these by their place, which is several times as quick as by name.
_SERVED, _REPORTS, _HELD = _place_of(_SHARED, "served"), _place_of(_SHARED, "reports"), _place_of(c.HEAD, "held")
_INT = np.dtype(np.int64)


@brief
def _take_waiting(shared_at: int) -> int:
    shared = fields(words_at(shared_at, _SHARED_WORDS), _SHARED)
    shared.taken = key_table.take_waiting(shared, rows(words_at(shared.accesses[0], shared.accesses[1]), c.ACCESS))
    shared.served += shared.taken
    return shared.taken


@brief
def _drop_victims(shared_at: int, follower_state: Words) -> bool:
    shared = fields(words_at(shared_at, _SHARED_WORDS), _SHARED)
    key_table.drop_victims(shared, follower_state, rows(words_at(shared.log[0], shared.log[1]), c.CHANGE))
    return shared.error[0] != 0


@brief
def _serve_named(shared_at: int) -> bool:
    shared, count = fields(words_at(shared_at, _SHARED_WORDS), _SHARED), _take_waiting(shared_at)
    links = rows(words_at(shared.links[0], shared.links[1]), _INT)
    accesses = span(rows(words_at(shared.accesses[0], shared.accesses[1]), c.ACCESS), 0, count)
    serve_linked(links, accesses, rows(words_at(shared.log[0], shared.log[1]), c.CHANGE))
    place = fields(links, LINKS).follower
    return _drop_victims(shared_at, words_at(place[0], place[1]))


@brief
def _next_victim(table_state: Words, follower_state: Words) -> int:
    return c.find(c.unlogged(table_state), follower.next_victim(follower_state))


class Evictor:
    """``serve(evictor.address)`` runs up to ``BATCH`` of the accesses in ``waiting``.

    ``key_table.py`` says what that list may hold. Victims are deleted from ``values`` and ``expiries``. Only one call
    may be under way at a time, though it may run the users' code: a key's ``__hash__`` or ``__eq__``, or a finaliser.
    It returns True if a key raised an exception, which ``raise_error`` must then be called to raise.
    """

    def __init__(
        self, plan: Plan, policy: str | None, values: dict[Hashable, Any], expiries: dict[Hashable, float] | None
    ) -> None:
        capacity, sized = plan.capacity, plan.sized
        self.chooses, self._sized = policy is None, sized
        self._core: Any = (
            Shadows(plan._replace(shadow_size=capacity))  # So it is never sampled.
            if policy is None
            else NamedFollower(capacity, policy, sized, plan.objective == "bytes")
        )
        self._table = CacheState(key_table.TABLE, capacity + BATCH, sized)
        self._keys: Final[list[Hashable]] = [None] * int(self._table.head["first_page"])
        self._evicted: Final[list[Any]] = []
        self.waiting: Final[list[Any]] = []
        self._accesses, self._words = np.zeros(BATCH, c.ACCESS), np.zeros(_SHARED_WORDS, np.int64)
        self._shared: Any = self._words.view(_SHARED)[0]
        self._counts, self.address = self._words.data, address_of(self._words)
        lists = {"waiting": self.waiting, "keys": self._keys, "evicted": self._evicted}
        self._mappings = {"values": values, "expiries": expiries}  # This keeps them alive.
        for name, value in {**lists, **self._mappings, **key_table.CONSTANTS}.items():
            self._shared[name] = id(value)
        self._shared["accesses"] = _extent(self._accesses)
        if isinstance(self._core, NamedFollower):
            self._shared["links"] = _extent(self._core.links)
            self._serve_named = direct(_serve_named)
            if not sized:  # The method would have nothing to add.
                self.serve = self._serve_named  # type: ignore[method-assign]
        self._make_room()

    def _make_room(self) -> None:
        """For two batches. With sizes, one access may evict every page."""
        most = 2 * BATCH + self._sized * (int(self._core.follower.head["resident"]) + 2 * BATCH)
        self._table.reserve(2 * BATCH)
        self._log = np.empty(most, c.CHANGE)
        self._shared["log"], self._shared["table"] = _extent(self._log), self._table.place
        self._header = self._table.words.view(np.int64).data
        self._room_until = self._counts[_SERVED] + BATCH
        if self._sized and not self.chooses:
            self._core.prepare()

    def serve(self, address: int) -> bool:
        if self._sized and self._counts[_SERVED] >= self._room_until:
            self._make_room()
        if not self.chooses:
            return self._serve_named(address)
        try:
            return self._run_shadows(_take_waiting(address))
        except BaseException:  # Such as Ctrl-C. The table must not keep keys that the follower has not heard of.
            self._run_shadows(0)
            self._run_shadows(self._shared["taken"])
            raise

    def _run_shadows(self, accesses: int) -> bool:
        self._core.serve(self._accesses[:accesses], self._log)
        return _drop_victims(self.address, self._core.follower.words)

    def raise_error(self) -> None:
        key_table.raise_error(self._shared)

    def start_report(self) -> None:
        self._counts[_REPORTS] = True

    def end_report(self) -> tuple[Hashable, Any] | None:
        """The first key and value that were evicted since ``start_report``."""
        self._counts[_REPORTS], evicted = False, self._evicted
        first = (evicted[0], evicted[1]) if evicted else None
        evicted.clear()
        return first

    @property
    def uses(self) -> int:
        """The hits and the stores that have been served."""
        return int(self._shared["uses"])

    @property
    def admissions(self) -> int:
        return int(self._shared["admissions"])

    @property
    def held(self) -> int:
        """The total size of the keys' values."""
        return self._header[_HELD]

    def next_victim(self) -> Hashable:
        return self._keys[_next_victim(self._table.words, self._core.follower.words)]

    @property
    def policy(self) -> str:
        return self._core.policy

    def obey(self, policy: str, lock: AbstractContextManager[Any]) -> None:
        if self.chooses:
            raise InputError("this cache picks its own policy: create it with one, as in FollowerCache(size, 'LRU')")
        self._core.obey(policy, lock)


def _extent(array: Any) -> tuple[int, int]:
    return array.ctypes.data, array.nbytes // 8
