"""The embedded runner: one engine on one RocksDB, with no broker.

Requests queue while a commit is under way, and the next commit takes them together. Each commit is one synced write,
and replies are handed over only after it. The reply to an event that the engine defers comes with a later commit.
While requests come one at a time, each commits in its own task, and the runner's work follows the reply.
"""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

from hedgerow.engine.core import Engine
from hedgerow.errors import CompilingError, HedgerowError
from hedgerow.events.batches import Inputs, Reply, Result
from hedgerow.events.codec import decode_batch
from hedgerow.events.config import EngineConfig
from hedgerow.events.inputs import TOPICS
from hedgerow.runtime.backend import PUBLISH_EVERY, YIELD_SECONDS, Layout, Observer, Stats, UnavailableError
from hedgerow.runtime.clock import SLACK, SteadyClock
from hedgerow.runtime.queries import Query, Reader
from hedgerow.runtime.rocks import RocksStore, StorageError

log = logging.getLogger(__name__)

BATCH_EVENTS, BATCH_BYTES = 2000, 4_000_000  # A commit takes no further request once it has this much.
POLL = 0.01  # seconds between looks at a learner that is compiling
STOP_WITHIN = 2.0  # seconds for deferred events at a stop. Those left are stored, and the next start takes them.
TICK = 0.25  # seconds between looks at the deadlines, when idle
_VALUE = itemgetter(1)  # of an event


class _Job:
    """One request."""

    def __init__(self, kinds: Sequence[int], events: Sequence[tuple[str, bytes]]) -> None:
        self.kinds, self.events, self.tenant = kinds, events, events[0][0]
        self.tokens = range(0)  # those of its events' replies, once it is committed
        self.done: asyncio.Future[list[Reply]] = asyncio.get_running_loop().create_future()


class Embedded:
    """A ``Backend``. Use it with ``async with``."""

    def __init__(self, data: Path, config: EngineConfig | None = None) -> None:
        self.stats, self.observers = Stats(), list[Observer]()
        self._path, self._config = data / "embedded", config or EngineConfig()
        self._queues: dict[str, deque[_Job]] = {}  # by tenant, in the order of their turns
        self._deferred: set[_Job] = set()  # those that are committed, and lack some replies
        self._replies: dict[int, Reply] = {}  # by token: what those have so far
        self._wake = asyncio.Event()
        self._trouble: str | None = "the service has not started"
        self._stopping = self._failing = self._progressed = False
        self._idle = self._alone = False  # whether the runner waits, and whether the last request committed alone
        self._taken = 0
        self._publish_at = 0.0

    async def __aenter__(self) -> Self:
        self._open()
        self._reader = Reader(self._engine)
        self._engine.warm_up()
        self._clock = SteadyClock(self._engine.clock if self._engine.clock > 0 else None)
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_: object) -> None:
        """Commit what is queued, then close."""
        self._stopping = True
        self._wake.set()
        try:
            await self._task
        finally:
            self._abandon("the service is stopping")
            if self.ready:
                self._trouble = "the service has stopped"
                self._close()

    @property
    def ready(self) -> bool:
        return self._trouble is None

    @property
    def trouble(self) -> str | None:
        return self._trouble

    @property
    def layout(self) -> Layout:
        return Layout(1, lambda _: 0, lambda: self._engine.clock, self._path.parent)

    async def wait(self) -> None:
        await asyncio.shield(self._task)

    async def submit(self, kind: int | Sequence[int], events: Sequence[tuple[str, bytes]]) -> list[Reply]:
        self._require_ready()
        if not events:
            return []
        job = _Job([kind] * len(events) if isinstance(kind, int) else kind, events)
        if self._idle and self._alone and len(events) == 1 and not self._deferred:
            self._serve([job])
        else:
            self._queues.setdefault(job.tenant, deque()).append(job)
        self._idle = False
        self._wake.set()
        return await job.done

    async def query(self, query: Query) -> list[Any]:
        while True:
            self._require_ready()
            if query.what == "transfer":  # It may leave the engine with work.
                self._wake.set()
            try:
                return [self._reader.answer(query)]
            except CompilingError:
                await asyncio.sleep(10 * POLL)

    def _require_ready(self) -> None:
        if self._trouble or self._stopping:
            raise UnavailableError(self._trouble or "the service is stopping")

    def _open(self) -> None:
        self._store = RocksStore(self._path)
        try:
            self._engine = Engine(self._store, self._config, take_turns=True)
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
        loop, took, stop_by = asyncio.get_running_loop(), 0.0, None
        while self._queues or not self._stopping or (self._deferred and loop.time() < (stop_by or math.inf)):
            stop_by = stop_by or (loop.time() + STOP_WITHIN if self._stopping else None)
            if self._has_work():
                await asyncio.sleep(YIELD_SECONDS if took > 10 * YIELD_SECONDS else 0)
            elif await self._wait_for_work():
                continue
            if not self.ready:
                self._reopen()
            began = loop.time()
            self._serve(self._next_jobs())
            took = loop.time() - began

    async def _wait_for_work(self) -> bool:
        """Returns True if it was woken by a request that has committed itself."""
        self._wake.clear()
        timer, taken = asyncio.get_running_loop().call_later(self._pause(), self._wake.set), self._taken
        self._idle = True
        await self._wake.wait()
        self._idle = False
        timer.cancel()
        return self._taken > taken and not self._queues

    def _has_work(self) -> bool:
        return any(self._tenants_in_turn()) or (self._progressed and not self._failing and self._engine.overdue)

    def _pause(self) -> float:
        """Seconds until the engine next has something to do, if no request comes."""
        if self._failing:
            return TICK
        due = self._engine.next_answer
        return POLL if self._engine.overdue else min(TICK, (due - self._clock.read()[0]) / 1000) if due else TICK

    def _tenants_in_turn(self) -> Iterator[deque[_Job]]:
        """The queues that may be served. A tenant's requests wait here while its earlier ones are deferred."""
        if self._stopping or not self._deferred:
            return iter(self._queues.values())
        behind = {job.tenant for job in self._deferred}
        return (queue for tenant, queue in self._queues.items() if tenant not in behind and not self._engine.full)

    def _next_jobs(self) -> list[_Job]:
        """Tenants take turns, so that a long queue delays only its own."""
        jobs, count, size = [], 0, 0
        while count < BATCH_EVENTS and size < BATCH_BYTES and (queue := next(self._tenants_in_turn(), None)):
            jobs.append(job := queue.popleft())
            count, size = count + len(job.events), size + sum(map(len, map(_VALUE, job.events)))
            del self._queues[job.tenant]
            if queue:
                self._queues[job.tenant] = queue
        return jobs

    def _serve(self, jobs: list[_Job]) -> None:
        if not self.ready:
            _fail(jobs, UnavailableError(self._trouble))
            return
        try:
            self._replies |= self._commit(jobs)
        except Exception as error:
            self._failing = True
            log.error("a commit failed: %s", error, exc_info=not isinstance(error, HedgerowError))
            self._abandon("the service started over from its last commit; the service's log says why")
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
        waiting, self._deferred, self._failing = [*self._deferred, *jobs], set(), False
        self._alone = len(jobs) == 1 if jobs else self._alone
        for job in waiting:
            if all(map(self._replies.__contains__, reversed(job.tokens))):
                replies = list(map(self._replies.pop, job.tokens))
                if not job.done.done():
                    job.done.set_result(replies)
            else:
                self._deferred.add(job)

    def _abandon(self, why: str) -> None:
        """Deferred events are stored, but only this engine knows who waits for them."""
        _fail(self._deferred, UnavailableError(why))
        self._deferred, self._replies = set(), {}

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
        """An event's token is its number among all that have been taken."""
        kinds: list[int] = []
        values: list[bytes] = []
        first = self._taken
        for job in jobs:
            job.tokens = range(first + len(kinds), first + len(kinds) + len(job.kinds))
            kinds += job.kinds
            values += map(_VALUE, job.events)
        tokens = dict(enumerate(range(first, first + len(kinds))))
        (now, settled), started = self._clock.read(), time.monotonic()
        publish = started >= self._publish_at
        inputs = Inputs(kinds, values, [now] * len(kinds), lambda i: (TOPICS[kinds[i]], 0, first + i), tokens)
        self._engine.rewind(now + SLACK)
        result = self._engine.process(decode_batch(inputs, self._config.limits), settled, publish, present=now)
        if publish:
            self._publish_at = started + PUBLISH_EVERY
        if result.changes:
            self._store.write(result.changes, sync=True)
        self._taken, self._progressed = self._taken + len(kinds), bool(result.changes)
        if kinds or result.changes or result.regret:
            self._announce(result, inputs.times)
        return result.replies

    def _announce(self, result: Result, times: Sequence[int]) -> None:
        self.stats.count(result)
        self._count()
        try:
            for observer in self.observers:
                observer.committed(result, times, 1000 * time.time())
        except Exception:  # The batch is durable, so its replies must go out.
            log.exception("an observer failed")


def _fail(jobs: Iterable[_Job], error: Exception) -> None:
    for job in jobs:
        if not job.done.done():
            job.done.set_exception(error)
