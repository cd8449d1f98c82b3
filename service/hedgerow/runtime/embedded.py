"""The embedded runner: one engine on one RocksDB, with no broker.

Requests queue while a commit is under way, and the next commit takes them together. Each commit is one synced write,
and replies are handed over only after it.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from hedgerow.engine.core import Engine
from hedgerow.errors import HedgerowError
from hedgerow.events.batches import Inputs, Reply, Result
from hedgerow.events.config import EngineConfig
from hedgerow.events.inputs import TOPICS
from hedgerow.runtime.backend import BREATH, Observer, Stats, UnavailableError, publishing_pause
from hedgerow.runtime.queries import Query, Reader
from hedgerow.runtime.rocks import RocksStore, StorageError

log = logging.getLogger(__name__)

BATCH_EVENTS = 2000  # A commit takes no further request once it has this many events.
TICK = 0.25  # seconds between looks at the deadlines, when idle


class _Job(NamedTuple):
    kinds: Sequence[int]
    events: Sequence[tuple[str, bytes]]
    done: asyncio.Future[list[Reply]]


class Embedded:
    """A ``Backend``. Use it with ``async with``."""

    def __init__(self, data: Path, config: EngineConfig | None = None) -> None:
        self.stats, self.observers = Stats(), list[Observer]()
        self._path, self._config = data / "embedded", config or EngineConfig()
        self._queues: dict[str, deque[_Job]] = {}  # by tenant, in the order of their turns
        self._wake = asyncio.Event()
        self._trouble: str | None = "the service has not started"
        self._stopping = self._failing = False
        self._taken = 0
        self._publish_at = 0.0

    async def __aenter__(self) -> Self:
        self._open()
        self._reader = Reader(self._engine)
        self._engine.warm_up()
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_: object) -> None:
        """Commit what is queued, then close."""
        self._stopping = True
        self._wake.set()
        try:
            await self._task
        finally:
            if self.ready:
                self._trouble = "the service has stopped"
                self._close()

    @property
    def ready(self) -> bool:
        return self._trouble is None

    @property
    def trouble(self) -> str | None:
        return self._trouble

    async def wait(self) -> None:
        await asyncio.shield(self._task)

    async def submit(self, kind: int | Sequence[int], events: Sequence[tuple[str, bytes]]) -> list[Reply]:
        self._require_ready()
        if not events:
            return []
        kinds = [kind] * len(events) if isinstance(kind, int) else kind
        job = _Job(kinds, events, asyncio.get_running_loop().create_future())
        self._queues.setdefault(events[0][0], deque()).append(job)
        self._wake.set()
        return await job.done

    async def query(self, query: Query) -> list[Any]:
        self._require_ready()
        return [self._reader.answer(query)]

    def _require_ready(self) -> None:
        if self._trouble or self._stopping:
            raise UnavailableError(self._trouble or "the service is stopping")

    def _open(self) -> None:
        self._store = RocksStore(self._path)
        try:
            self._engine = Engine(self._store, self._config)
        except BaseException:
            self._store.close()
            raise
        self._trouble = None
        self._count()

    def _close(self) -> None:
        with suppress(HedgerowError):  # Every commit was synced, so a last flush that fails loses nothing.
            self._store.close()

    def _count(self) -> None:
        self.stats.tenants[0], self.stats.pending[0] = self._engine.tenant_count, self._engine.pending_count

    async def _run(self) -> None:
        loop, took = asyncio.get_running_loop(), 0.0
        while self._queues or not self._stopping:
            if self._queues or (not self._failing and self._engine.overdue):
                await asyncio.sleep(BREATH if took > 10 * BREATH else 0)
            else:
                self._wake.clear()
                timer = loop.call_later(TICK, self._wake.set)
                await self._wake.wait()
                timer.cancel()
            if not self.ready:
                self._reopen()
            began = loop.time()
            self._serve(self._next_jobs())
            took = loop.time() - began

    def _next_jobs(self) -> list[_Job]:
        """Tenants take turns, so that a long queue delays only its own."""
        jobs, size = [], 0
        while self._queues and size < BATCH_EVENTS:
            tenant = next(iter(self._queues))
            queue = self._queues.pop(tenant)
            jobs.append(queue.popleft())
            size += len(jobs[-1].events)
            if queue:
                self._queues[tenant] = queue
        return jobs

    def _serve(self, jobs: list[_Job]) -> None:
        if not self.ready:
            _fail(jobs, UnavailableError(self._trouble))
            return
        try:
            replies, self._failing = self._commit(jobs), False
        except Exception as error:
            self._failing = True
            log.error("a commit failed: %s", error, exc_info=not isinstance(error, HedgerowError))
            self._close()
            self._reopen()
            if isinstance(error, StorageError):
                _fail(jobs, UnavailableError("the data folder cannot be written; the service's log says why"))
            elif len(jobs) > 1:  # Nothing was written. Find the request at fault, and let the others through.
                for job in jobs:
                    self._serve([job])
            else:
                _fail(jobs, error)
            return
        start = 0
        for job in jobs:
            end = start + len(job.events)
            if not job.done.cancelled():
                job.done.set_result([replies[position] for position in range(start, end)])
            start = end

    def _reopen(self) -> None:
        """After a failure the engine is ahead of the store, so it is replaced."""
        try:
            self._open()
        except (HedgerowError, OSError) as error:
            if self._trouble is None:
                log.error("the data folder cannot be opened; trying again until it can: %s", error)
            self._trouble = "the data folder cannot be opened; the service's log says why"
        else:
            self._reader.engine = self._engine
            log.info("reopened the data folder")

    def _commit(self, jobs: list[_Job]) -> dict[int, Reply]:
        kinds = [kind for job in jobs for kind in job.kinds]
        values = [value for job in jobs for _, value in job.events]
        now, first, started = time.time_ns() // 1_000_000, self._taken, time.monotonic()
        publish = started >= self._publish_at
        inputs = Inputs(
            kinds,
            values,
            [now] * len(kinds),
            lambda i: (TOPICS[kinds[i]], 0, first + i),
            {i: i for i in range(len(kinds))},
        )
        result = self._engine.process(inputs, now, publish)
        if publish:
            self._publish_at = started + publishing_pause(result)
        if result.changes:
            self._store.write(result.changes, sync=True)
        self._taken += len(kinds)
        if kinds or result.changes:
            self._announce(result, inputs.times)
        return result.replies

    def _announce(self, result: Result, times: Sequence[int]) -> None:
        self.stats.count(result)
        self._count()
        try:
            self._reader.committed(result)
            for observer in self.observers:
                observer.committed(result, times, 1000 * time.time())
        except Exception:  # The batch is durable, so its replies must go out.
            log.exception("an observer failed")


def _fail(jobs: list[_Job], error: Exception) -> None:
    for job in jobs:
        if not job.done.cancelled():
            job.done.set_exception(error)
