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
from hedgerow.paging.key_table import SIZED
from hedgerow.paging.plan import plan_for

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
        if not 1 <= (size or maxsize) < math.inf:
            raise InputError(f"size: it is a finite number of at least 1, not {size or maxsize}")
        if ttl is not None and not ttl > 0:
            raise InputError("ttl: it is a number of seconds above 0, or None")
        self.size = self.maxsize = int(size or maxsize)
        self.ttl, self._timer, self._getsizeof = ttl, timer, getsizeof
        self._candidates, self._objective = None if policies is None else list(policies), objective
        self._values: dict[Hashable, Value] = {}
        self._expiries: OrderedDict[Hashable, float] = OrderedDict()  # The soonest first.
        sized = getsizeof is not None
        plan = plan_for(self.size, sized=sized, objective=objective, policies=self._candidates, with_curve=False)
        self._evictor = Evictor(plan, policy, self._values, self._expiries if ttl else None)
        # Accesses wait here until a value must be evicted. Hits take no lock, and neither do the other calls of a
        # plain cache until then. Each adds its access after it stores and before it deletes, so the policy may come
        # to hold a key that has no value, which it evicts in time, but it never lacks a key that has one.
        self._waiting = self._evictor.waiting
        self._plain = getsizeof is None and ttl is None
        self._stores = 0
        self._room = self.size  # Unless it is plain: at least so much can be stored before anything must be evicted.
        self._lock, self._serving = RLock(), False

    @property
    def hits(self) -> int:
        with self._lock:
            self._serve()
            return self._evictor.uses - self._stores

    @property
    def misses(self) -> int:
        """The stores of keys that were not cached."""
        self._serve()
        return self._evictor.admissions

    # The commonest calls repeat a few lines of each other, as a call would be a third of their time.

    def __getitem__(self, key: Hashable) -> Value:
        if self.ttl and self._has_expired(key):
            raise KeyError(key)
        value, waiting = self._values[key], self._waiting
        waiting.append(key)
        if len(waiting) >= BATCH:
            self._serve()
        return value

    def get(self, key: Hashable, default: Any = None) -> Any:
        """The value, if it is cached. A miss counts as an access only when the value is then stored."""
        if (self.ttl and self._has_expired(key)) or (value := self._values.get(key, _MISSING)) is _MISSING:
            return default
        waiting = self._waiting
        waiting.append(key)
        if len(waiting) >= BATCH:
            self._serve()
        return value

    def __contains__(self, key: object) -> bool:
        """Asking does not count as an access."""
        return not self._has_expired(key) if self.ttl else key in self._values

    def _has_expired(self, key: Hashable) -> bool:
        """Or was never stored."""
        return self._expiries.get(key, -math.inf) <= self._timer()

    def __setitem__(self, key: Hashable, value: Value) -> None:
        if not self._plain:
            self._store(key, value)
            return
        values, waiting = self._values, self._waiting
        values[key] = value
        self._stores += 1
        waiting.append(key)
        if len(values) > self.size or len(waiting) >= BATCH:
            self._serve()

    def put(self, key: Hashable, value: Value) -> tuple[Hashable, Value] | None:
        """Store a value. Returns the key and the value that were evicted for it, or the first of them, if any."""
        with self._lock:
            self._evictor.start_report()
            try:
                self[key] = value
            finally:
                first = self._evictor.end_report()
        return first

    def _store(self, key: Hashable, value: Value) -> None:
        """Store a value that has a size or an expiry time."""
        size, values = self._measure(value) if self._getsizeof else 1, self._values
        self._lock.acquire()  # It is quicker than `with`.
        try:
            if self.ttl:
                self._expiries[key] = self._expire() + self.ttl
                self._expiries.move_to_end(key)
            values[key] = value
            self._stores += 1
            self._waiting += SIZED, size, key
            self._room -= size
            if self._room < 0 or len(self._waiting) >= BATCH:
                self._serve()
                self._room = self.size - self._evictor.held
        finally:
            self._lock.release()

    def _measure(self, value: Value) -> int:
        size = self._getsizeof(value)  # type: ignore[misc]
        if size > self.size:
            raise InputError(f"value too large: its size is {size}, and the cache holds {self.size}", "limit")
        if not size >= 0:
            raise InputError(f"getsizeof: a size is a number of at least 0, not {size}")
        return math.ceil(size) or 1

    def _serve(self) -> None:
        """Tell the policies of the waiting accesses, and take out what they evict."""
        evictor, lock = self._evictor, self._lock
        lock.acquire()
        was_serving = self._serving  # Then a finaliser is calling, and the loop that it interrupted will go on.
        try:
            self._serving, serve = True, evictor.serve
            while self._waiting and not was_serving:
                if serve(evictor.address):
                    evictor.raise_error()
        finally:
            self._serving = was_serving
            lock.release()

    def __delitem__(self, key: Hashable) -> None:
        if not self._plain:
            self.pop(key)
            return
        self._waiting += SIZED, 0, key
        try:
            del self._values[key]
        except Exception:
            self._serve()  # Only calls that fail could fill the list without end.
            raise

    def pop(self, key: Hashable, default: Any = _MISSING) -> Any:
        with self._lock:
            value = self._remove(key) if key in self else _MISSING
        if value is _MISSING and default is _MISSING:
            raise KeyError(key)
        return default if value is _MISSING else value

    def _remove(self, key: Hashable) -> Any:
        """Returns its value, or ``_MISSING``."""
        if self.ttl:
            self._expiries.pop(key, None)
        self._waiting += SIZED, 0, key
        return self._values.pop(key, _MISSING)

    def discard(self, key: Hashable) -> None:
        """Remove a key, if it is cached."""
        self.pop(key, None)

    def popitem(self) -> tuple[Hashable, Value]:
        """Remove the least recently used value, or first one that a new policy does not want."""
        with self._lock:
            while self:
                self._serve()
                key = self._evictor.next_victim()
                key = key if key in self._values else next(iter(self._values.copy()), key)
                if (value := self._remove(key)) is not _MISSING:
                    return key, value
        raise KeyError("the cache is empty")

    def clear(self) -> None:
        with self._lock:
            for key in self._values.copy():
                self._remove(key)
            self._serve()

    def expire(self) -> None:
        """Free the values whose time is up. Storing a value does so too."""
        with self._lock:
            self._expire()

    def _expire(self) -> float:
        """Returns the time."""
        now, expiries = self._timer(), self._expiries
        while expiries and expiries[key := next(iter(expiries))] <= now:
            self._remove(key)
        return now

    def __len__(self) -> int:
        if self.ttl:
            self.expire()
        return len(self._values)

    @property
    def currsize(self) -> int:
        """The total size of the values."""
        with self._lock:
            self._expire()
            self._serve()
            return self._evictor.held if self._getsizeof else len(self._values)

    def _contents(self) -> dict[Hashable, Value]:
        with self._lock:
            self._expire()
            return self._values.copy()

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
            self[key] = value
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
