"""A cache of users' own keys and values that evicts as the selector says."""

from collections.abc import Callable
from threading import Lock
from typing import Any, Generic, TypeVar

import numpy as np

from hedgerow.errors import InputError
from hedgerow.jit import Ints
from hedgerow.paging import cache as c
from hedgerow.paging.follower import NamedFollower, discard
from hedgerow.paging.pages import page_id, sample, spread
from hedgerow.paging.shadows import Shadows

Key = int | str
Value = TypeVar("Value")
_WAITING_HITS = 1024
_MISSING: Any = object()


class FollowerCache(Generic[Value]):
    """Holds up to ``size`` values, by keys that are 64-bit integers or strings. Threads may share it.

    Given a ``policy``, it runs that one alone until ``obey`` names another, as the feed of a service does. Given none,
    it runs every shadow and the selector itself, and needs no service.

    >>> cache = FollowerCache(2, "FIFO")
    >>> [cache.fetch(key, str.upper) for key in "aba"]
    ['A', 'B', 'A']
    >>> cache.obey("LRU")
    >>> cache.put("c", "C")
    ('b', 'B')
    >>> cache.get("b"), cache.hits, cache.misses
    (None, 1, 3)
    """

    def __init__(self, size: int, policy: str | None = None) -> None:
        self.size = size
        self.hits = 0
        self.misses = 0  # Keys admitted.
        self._core = Shadows(size) if policy is None else NamedFollower(size, policy)
        self._victim = self._core.follower[: c.HEAD_WORDS].view(c.HEAD)["victim"]
        self._entries: dict[Key, tuple[Value, int]] = {}  # With the key's page id.
        self._keys: dict[int, Key] = {}  # By page.
        # A hit evicts nothing, so the policies hear of hits only with the next miss.
        self._waiting = np.zeros(_WAITING_HITS, np.int64)
        self._slots, self._waited = self._waiting.data, 0
        self._lock = Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: Key) -> bool:
        """Asking does not count as an access."""
        return key in self._entries

    @property
    def policy(self) -> str:
        """The policy in use."""
        with self._lock:
            self._serve_waiting()
            return self._core.policy

    def obey(self, policy: str) -> None:
        """Evict as the named policy would, from now on. Naming the present one costs nothing.

        Another policy must first catch up on the latest accesses. Other threads can use the cache meanwhile.
        """
        if not isinstance(self._core, NamedFollower):
            raise InputError("this cache picks its own policy: create it with one, as in FollowerCache(size, 'LRU')")
        self._core.obey(policy, self._lock)

    def get(self, key: Key, default: Value | None = None) -> Value | None:
        """The value, if it is cached. A miss counts as an access only when ``put`` follows."""
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return default
            self.hits += 1
            self._slots[self._waited] = entry[1]
            self._waited += 1
            if self._waited == _WAITING_HITS:
                self._serve_waiting()
            return entry[0]

    def put(self, key: Key, value: Value) -> tuple[Key, Value] | None:
        """Store a value. Returns the key and the value that were evicted for it, if any."""
        id = page_id(key)
        with self._lock:
            evicted = None if key in self._entries else self._admit(key, id)
            self._entries[key] = value, id
            return evicted

    def fetch(self, key: Key, load: Callable[[Any], Value]) -> Value:
        """The cached value, or else ``load(key)``, which is then cached. No lock is held while it loads."""
        value: Any = self.get(key, _MISSING)
        if value is _MISSING:
            value = load(key)
            self.put(key, value)
        return value

    def discard(self, key: Key) -> None:
        """Remove a key, if it is cached."""
        with self._lock:
            if key in self._entries:
                self._serve_waiting()
                (page,) = sample(np.array([self._entries.pop(key)[1]])).tolist()
                discard(self._core.follower, page)
                del self._keys[page]

    def _admit(self, key: Key, id: int) -> tuple[Key, Value] | None:
        self.misses += 1
        self._slots[self._waited] = id
        self._waited += 1
        page = self._serve_waiting().item(-1)
        old = self._keys.get(page)  # Two keys with one page, such as 7 and "7", take turns in its place.
        if old is None and len(self._keys) == self.size:
            old = self._keys.pop(self._victim.item())
        self._keys[page] = key
        return None if old is None else (old, self._entries.pop(old)[0])

    def _serve_waiting(self) -> Ints:
        pages, self._waited = self._waiting[: self._waited], 0
        spread(pages, 1.0)
        self._core.serve(pages)
        return pages
