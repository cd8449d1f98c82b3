"""A mapping of users' own keys and values that evicts as the selector says."""

import inspect
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, ItemsView, Iterable, Iterator, MutableMapping, Sequence, ValuesView
from functools import partial, wraps
from threading import RLock
from typing import Any, Generic, TypeVar

from hedgerow.errors import InputError
from hedgerow.paging.eviction import BATCH, NO_ID, Evictor

Value = TypeVar("Value")
Function = TypeVar("Function", bound=Callable[..., Any])
_MISSING: Any = object()


class FollowerCache(MutableMapping[Hashable, Value], Generic[Value]):
    """A mapping that holds up to ``size`` values, or values whose ``getsizeof`` adds up to that. Threads may share it.

    Given a ``policy``, it runs that one alone until ``obey`` names another, as the feed of a service does. Given none,
    it runs the shadows of ``policies`` and the selector itself, and needs no service. With ``ttl``, a value expires
    that many seconds after it was stored. ``maxsize`` is another name for ``size``, as in cachetools.

    >>> cache = FollowerCache(2, "FIFO")
    >>> [cache.fetch(key, str.upper) for key in "aba"]
    ['A', 'B', 'A']
    >>> cache.obey("LRU")
    >>> cache["c"] = "C"
    >>> dict(cache.items()), cache.hits, cache.misses
    ({'a': 'A', 'c': 'C'}, 1, 3)
    """

    def __init__(
        self,
        size: int = 0,
        policy: str | None = None,
        *,
        maxsize: int = 0,
        getsizeof: Callable[[Value], float] | None = None,
        ttl: float | None = None,
        timer: Callable[[], float] = time.monotonic,
        objective: str = "misses",
        policies: Iterable[str] | None = None,
    ) -> None:
        if ttl is not None and not ttl > 0:
            raise InputError("ttl: it is a number of seconds above 0, or None")
        self.size = self.maxsize = int(size or maxsize)
        self.ttl, self._timer, self._getsizeof = ttl, timer, getsizeof
        self._candidates, self._objective = None if policies is None else list(policies), objective
        self._evictor = Evictor(self.size, policy, getsizeof is not None, objective, self._candidates)
        self.misses = 0  # Keys admitted.
        self._held = 0
        self._entries: dict[Hashable, list[Any]] = {}  # The value, its access (id and size), and its expiry.
        self._keys: dict[int, Hashable] = {}  # By id.
        self._expiries: OrderedDict[int, float] = OrderedDict()  # By id, the soonest first.
        # Accesses wait here until a value must be evicted. A hit adds its own without the lock, so another thread may
        # have just removed its value. The policy then admits a page that has no key, and in time evicts it.
        self._waiting = self._evictor.waiting
        self._prepared, self._writes = 0, 0  # Accesses. A write is one that is no hit and no miss.
        self._plain = getsizeof is None and ttl is None
        self._lock = RLock()

    @property
    def hits(self) -> int:
        with self._lock:
            return self._evictor.served + len(self._waiting) - self.misses - self._writes

    # The commonest calls repeat a few lines of each other, as a call would be a third of their time.

    def __getitem__(self, key: Hashable) -> Value:
        entry, waiting = self._entries[key], self._waiting
        if self.ttl and entry[2] <= self._timer():
            raise KeyError(key)
        waiting.append(entry[1])
        if len(waiting) >= BATCH:
            self._catch_up()
        return entry[0]

    def get(self, key: Hashable, default: Any = None) -> Any:
        """The value, if it is cached. A miss counts as an access only when the value is then stored."""
        entry, waiting = self._entries.get(key), self._waiting
        if entry is None or (self.ttl and entry[2] <= self._timer()):
            return default
        waiting.append(entry[1])
        if len(waiting) >= BATCH:
            self._catch_up()
        return entry[0]

    def __contains__(self, key: object) -> bool:
        """Asking does not count as an access."""
        if self.ttl:
            self.expire()
        return key in self._entries

    def put(self, key: Hashable, value: Value) -> tuple[Hashable, Value] | None:
        """Store a value. Returns the key and the value that were evicted for it, or the first of them, if any."""
        entries = self._entries
        if self._plain:
            entry = entries.get(key)
        else:
            size, entry = self._measure(value) if self._getsizeof else 1, entries.get(key)
            if self.ttl or not entry or entry[1][1] != size:
                return self._store(key, value, size)
        if entry:  # If another thread evicts it now, that came just after.
            entry[0] = value
            self._writes += 1
            self._waiting.append(entry[1])
            return self._catch_up() if len(self._waiting) >= BATCH else None
        id, keys = hash(key), self._keys
        self._lock.acquire()  # It is quicker than `with`.
        try:
            if key in entries or keys.setdefault(id, key) is not key:
                return self._store(key, value, 1)
            self.misses += 1
            if self._held < self.size:
                self._held += 1
                entries[key] = [value, access := (id, 1)]
                self._waiting.append(access)
                return self._serve() if len(self._waiting) >= BATCH else None
            evictor = self._evictor
            serve = evictor.serve
            victim = keys.pop(serve(evictor.address, id), _MISSING)
            entry = entries.pop(victim, None)
            entries[key] = [value, (id, 1)]
            if entry:
                return victim, entry[0]
            keys[id] = key  # A late hit has left the policy with a page that has no key.
            self._held += 1
            return self._serve(self._take_victims())
        finally:
            self._lock.release()

    __setitem__ = put  # type: ignore[assignment]

    def _store(self, key: Hashable, value: Value, size: int) -> tuple[Hashable, Value] | None:
        """``put`` in full: with sizes, expiry, and keys that share a hash."""
        self._lock.acquire()
        try:
            if self.ttl:
                self.expire()
            if entry := self._entries.get(key):
                id, former_size = entry[1]
                self._held += size - former_size
                self._writes += 1
            else:
                id = hash(key)
                while id in self._keys:
                    id = hash((id,))
                self._keys[id] = key
                self._held += size
                self.misses += 1
            self._entries[key] = [value, access := (id, size), self.ttl and self._renew(id)]
            self._waiting.append(access)
            return self._serve() if self._held > self.size or len(self._waiting) >= BATCH else None
        finally:
            self._lock.release()

    def _measure(self, value: Value) -> int:
        size = self._getsizeof(value)  # type: ignore[misc]
        if size > self.size:
            raise InputError(f"value too large: its size is {size}, and the cache holds {self.size}", "limit")
        if not size >= 0:
            raise InputError(f"getsizeof: a size is a number of at least 0, not {size}")
        return math.ceil(size) or 1

    def _renew(self, id: int) -> float:
        self._expiries[id] = expiry = self._timer() + (self.ttl or 0)
        self._expiries.move_to_end(id)
        return expiry

    def _catch_up(self) -> tuple[Hashable, Value] | None:
        with self._lock:
            return self._serve()

    def _serve(self, evicted: Sequence[tuple[Hashable, Value]] = ()) -> tuple[Hashable, Value] | None:
        """Tell the policies of the waiting accesses, and take out what they evict. Returns the first of ``evicted``."""
        evictor, evicted = self._evictor, [*evicted]  # No value is finalised before all is in order again.
        while self._waiting:
            if self._getsizeof and evictor.served - self._prepared >= BATCH:
                self._prepared = evictor.served
                evictor.prepare()
            evicted += self._take_victims(evictor.serve(evictor.address, NO_ID))
        while self._held > self.size:  # A late hit has left the policy with a value's former size.
            self.discard(next(iter(self._entries)))
        return evicted[0] if evicted else None

    def _take_victims(self, only: int = NO_ID) -> list[tuple[Hashable, Value]]:
        evicted = []
        for id in self._evictor.victims() if only == NO_ID else (only,):
            key = self._keys.pop(id, _MISSING)
            if key is not _MISSING:
                entry = self._entries.pop(key)
                self._held -= entry[1][1]
                if self.ttl:
                    del self._expiries[id]
                evicted.append((key, entry[0]))
        return evicted

    def pop(self, key: Hashable, default: Any = _MISSING) -> Any:
        self._lock.acquire()
        try:
            entry = self._entries.pop(key, None)
            if entry:
                id, size = entry[1]
                del self._keys[id]
                self._held -= size
                self._writes += 1
                self._waiting.append((id, 0))
                if self.ttl:
                    del self._expiries[id]
                if len(self._waiting) >= BATCH:
                    self._serve()
                if not self.ttl or entry[2] > self._timer():
                    return entry[0]
        finally:
            self._lock.release()
        if default is _MISSING:
            raise KeyError(key)
        return default

    __delitem__ = pop

    def discard(self, key: Hashable) -> None:
        """Remove a key, if it is cached."""
        self.pop(key, None)

    def popitem(self) -> tuple[Hashable, Value]:
        """Remove the least recently used value, or first one that a new policy does not want."""
        with self._lock:
            if not self:
                raise KeyError("the cache is empty")
            self._serve()
            key = self._keys.get(self._evictor.next_victim(), _MISSING)
            key = next(iter(self._entries)) if key is _MISSING else key
            value = self._entries[key][0]
            self.discard(key)
            return key, value

    def clear(self) -> None:
        with self._lock:
            for key in list(self._entries):
                self.discard(key)

    def expire(self) -> None:
        """Free the values whose time is up. Storing a value does so too."""
        with self._lock:
            now = self._timer()
            while self._expiries and next(iter(self._expiries.values())) <= now:
                self.discard(self._keys[next(iter(self._expiries))])

    def __len__(self) -> int:
        if self.ttl:
            self.expire()
        return len(self._entries)

    @property
    def currsize(self) -> int:
        """The total size of the values."""
        with self._lock:
            self.expire()
            return self._held

    def _contents(self) -> dict[Hashable, Value]:
        with self._lock:
            self.expire()
            return {key: entry[0] for key, entry in self._entries.items()}

    def __iter__(self) -> Iterator[Hashable]:
        """Like ``items`` and ``values``, it goes through a copy, and counts no access."""
        return iter(self._contents())

    def items(self) -> ItemsView[Hashable, Value]:
        return self._contents().items()

    def values(self) -> ValuesView[Value]:
        return self._contents().values()

    def __repr__(self) -> str:
        return f"FollowerCache({self.size}, policy={self.policy!r}, currsize={self.currsize})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the same settings and values, and learns afresh."""
        settings: dict[str, Any] = {"getsizeof": self._getsizeof, "ttl": self.ttl, "timer": self._timer}
        policy = None if self._evictor.chooses else self.policy
        create = partial(
            type(self), self.size, policy, objective=self._objective, policies=self._candidates, **settings
        )
        return create, (), None, None, iter(self.items())

    @property
    def policy(self) -> str:
        """The policy in use."""
        self._catch_up()
        return self._evictor.policy

    def obey(self, policy: str) -> None:
        """Evict as the named policy would, from now on. Naming the present one costs nothing.

        Another policy must first catch up on the latest accesses. Other threads can use the cache meanwhile.
        """
        if policy != self.policy or self._evictor.chooses:
            self._evictor.obey(policy, self._lock)

    def fetch(self, key: Hashable, load: Callable[[Any], Value]) -> Value:
        """The cached value, or else ``load(key)``, which is then cached if it fits. No lock is held while it loads."""
        value = self.get(key, _MISSING)
        return self._keep(key, load(key)) if value is _MISSING else value

    def _keep(self, key: Hashable, value: Value) -> Value:
        try:
            self.put(key, value)
        except InputError as error:
            if error.reason != "limit":
                raise
        return value

    def memoize(self, function: Function) -> Function:
        """A decorator that caches a function's results by its arguments, or those of a coroutine function.

        >>> cache = FollowerCache(100, "LRU")
        >>> @cache.memoize
        ... def fibonacci(n):
        ...     return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
        >>> fibonacci(50), cache.misses
        (12586269025, 51)
        """

        def memoized(*args: Any, **kwargs: Any) -> Any:
            value = self.get(key := (function, args, *sorted(kwargs.items())), _MISSING)
            return self._keep(key, function(*args, **kwargs)) if value is _MISSING else value

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            value = self.get(key := (function, args, *sorted(kwargs.items())), _MISSING)
            return self._keep(key, await function(*args, **kwargs)) if value is _MISSING else value

        wrapper: Any = wraps(function)(awaited if inspect.iscoroutinefunction(function) else memoized)
        wrapper.cache = self
        return wrapper
