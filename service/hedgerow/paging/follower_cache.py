"""A mapping of users' own keys and values that evicts as the selector says."""

import inspect
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, ItemsView, Iterable, Iterator, MutableMapping, ValuesView
from functools import partial, wraps
from threading import RLock
from typing import Any, Generic, TypeVar

from hedgerow.errors import InputError
from hedgerow.paging.eviction import BATCH, Evictor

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
        self.hits = 0
        self.misses = 0  # Keys admitted.
        self._held = 0
        self._entries: dict[
            Hashable, tuple[Value, int, int, float | None]
        ] = {}  # With an id, a size and an expiry time.
        self._keys: dict[int, Hashable] = {}  # By id.
        self._expiries: OrderedDict[int, float] = OrderedDict()  # By id, the soonest first.
        # Accesses wait here until a value must be evicted. A slot's size is 1 unless it is written.
        self._ids, self._sizes, self._waiting = self._evictor.ids, self._evictor.sizes, 0
        self._lock = RLock()

    def __getitem__(self, key: Hashable) -> Value:
        with self._lock:
            value, id, size, expiry = self._entries[key]
            if expiry is not None and expiry <= self._timer():
                raise KeyError(key)
            waiting = self._waiting  # `put` and `pop` do the same. A call would be a third of a hit's time.
            self._ids[waiting] = id
            if size != 1:
                self._sizes[waiting] = size
            self._waiting = waiting + 1
            self.hits += 1
            if waiting == BATCH - 1:
                self._serve()
            return value

    def get(self, key: Hashable, default: Any = None) -> Any:
        """The value, if it is cached. A miss counts as an access only when the value is then stored."""
        if key in self._entries:
            try:
                return self[key]
            except KeyError:
                pass
        return default

    def __contains__(self, key: object) -> bool:
        """Asking does not count as an access."""
        if self.ttl:
            self.expire()
        return key in self._entries

    def put(self, key: Hashable, value: Value) -> tuple[Hashable, Value] | None:
        """Store a value. Returns the key and the value that were evicted for it, or the first of them, if any."""
        size, expiry, evicted = self._measure(value) if self._getsizeof else 1, None, None
        with self._lock:
            if self.ttl:
                self.expire()
                expiry = self._timer() + self.ttl
            old = self._entries.get(key)
            if old:
                id = old[1]
                self._held += size - old[2]
            else:
                id = hash(key)
                while id in self._keys:
                    id = hash((id,))
                self._keys[id] = key
                self._held += size
                self.misses += 1
            self._entries[key] = value, id, size, expiry
            if expiry is not None:
                self._expiries[id] = expiry
                self._expiries.move_to_end(id)
            waiting = self._waiting
            self._ids[waiting] = id
            if size != 1:
                self._sizes[waiting] = size
            self._waiting = waiting + 1
            if self._held > self.size or waiting == BATCH - 1:
                evicted = self._serve()
            return evicted

    __setitem__ = put  # type: ignore[assignment]

    def _measure(self, value: Value) -> int:
        size = self._getsizeof(value)  # type: ignore[misc]
        if size > self.size:
            raise InputError(f"value too large: its size is {size}, and the cache holds {self.size}", "limit")
        if not size >= 0:
            raise InputError(f"getsizeof: a size is a number of at least 0, not {size}")
        return math.ceil(size) or 1

    def _serve(self) -> tuple[Hashable, Value] | None:
        """Tell the policies of the waiting accesses, and take out what they evict."""
        waiting, self._waiting, evicted = self._waiting, 0, []
        for id in self._evictor.serve(waiting):
            key = self._keys.pop(id)
            value, _, size, expiry = self._entries.pop(key)
            self._held -= size
            if expiry is not None:
                del self._expiries[id]
            evicted.append((key, value))  # No value is finalised before all is in order again.
        return evicted[0] if evicted else None

    def pop(self, key: Hashable, default: Any = _MISSING) -> Any:
        with self._lock:
            entry = self._entries.pop(key, None)
            if entry:
                value, id, size, expiry = entry
                waiting = self._waiting
                del self._keys[id]
                self._ids[waiting], self._sizes[waiting], self._waiting = id, 0, waiting + 1
                self._held -= size
                if waiting == BATCH - 1:
                    self._serve()
                if expiry is None or self._expiries.pop(id) > self._timer():
                    return value
        if default is _MISSING:
            raise KeyError(key)
        return default

    __delitem__ = pop  # type: ignore[assignment]

    def discard(self, key: Hashable) -> None:
        """Remove a key, if it is cached."""
        self.pop(key, None)

    def popitem(self) -> tuple[Hashable, Value]:
        """Remove the least recently used value, or first one that a new policy does not want."""
        with self._lock:
            if not self:
                raise KeyError("the cache is empty")
            self._serve()
            key = self._keys[self._evictor.next_victim()]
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
        settings = {"getsizeof": self._getsizeof, "ttl": self.ttl, "timer": self._timer, "objective": self._objective}
        policy = None if self._evictor.chooses else self.policy
        create = partial(type(self), self.size, policy, policies=self._candidates, **settings)
        return create, (), None, None, iter(self.items())

    @property
    def policy(self) -> str:
        """The policy in use."""
        with self._lock:
            self._serve()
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
