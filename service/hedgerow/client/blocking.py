"""Blocking clients are the async ones, run on an event loop in a thread. So they also work inside a notebook's loop."""

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar


class _Closable(Protocol):
    async def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)
P = ParamSpec("P")
T = TypeVar("T")

_inherited: list[object] = []  # A forked process must leave its parent's connections open.


class _Portal(Generic[C]):
    """An async client with its loop, in one process."""

    def __init__(self, client: C) -> None:
        self.client, self.pid, self._loop = client, os.getpid(), asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="hedgerow-client", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def close(self) -> None:
        if self.pid != os.getpid():
            _inherited.append(self)
            return
        self._loop.call_soon_threadsafe(self._loop.stop)
        if threading.current_thread() is not self._thread:  # The garbage collector may call from any thread.
            self._thread.join()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()
            runner.run(self.client.close())


class Blocking(Generic[C]):
    """Threads may share it. After a fork, or after ``close``, it connects afresh."""

    def __init__(self, make: Callable[[], C]) -> None:
        self._make, self._lock = make, threading.Lock()
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    def _open(self) -> None:
        self._opened = _Portal(self._make())
        self._close = weakref.finalize(self, self._opened.close)

    def _portal(self) -> _Portal[C]:
        with self._lock:
            if self._opened.pid != os.getpid() or not self._close.alive:
                self._close()
                self._open()
            return self._opened


def waits(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Blocking[Any], P], T]:
    def call(self: Blocking[Any], /, *args: P.args, **kwargs: P.kwargs) -> T:
        portal = self._portal()
        return portal.run(method(portal.client, *args, **kwargs))

    return wraps(method)(call)


def iterates(
    method: Callable[Concatenate[C, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Blocking[C], P], Iterator[T]]:
    def call(self: Blocking[C], /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        portal = self._portal()
        values = method(portal.client, *args, **kwargs)  # If it is dropped early, its loop closes it.

        async def step() -> list[T]:
            async for value in values:
                return [value]
            return []

        while found := portal.run(step()):
            yield found[0]

    return wraps(method)(call)
