"""The life of one shard on this worker: restore, then fetch, process and commit, and start over after a failure."""

import asyncio
import gc
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hedgerow.engine.core import Engine
from hedgerow.errors import DamagedStateError
from hedgerow.events.batches import Inputs, Origin, Reply, Result
from hedgerow.events.config import EngineConfig
from hedgerow.events.decoding import decode_batch
from hedgerow.events.inputs import TOPICS
from hedgerow.runtime.backend import PUBLISH_EVERY, Observer, Stats, publishing_pause
from hedgerow.runtime.kafka.fetcher import Delivery, Fetcher
from hedgerow.runtime.kafka.internals.cluster import TROUBLE, Cluster, Place
from hedgerow.runtime.kafka.internals.records import Pair
from hedgerow.runtime.kafka.merge import FORWARDED, KIND, OFFSET, PARTITION, TIME, TOPIC, Batch, Merge, Source, report
from hedgerow.runtime.kafka.state import State
from hedgerow.runtime.kafka.topics import Topics, shard_of
from hedgerow.runtime.queries import Query, Reader

log = logging.getLogger(__name__)

MOST_EVENTS = 20_000  # In one transaction. The worker's loop is held for as long as they take.
RETRY_AFTER = 1.0  # A worker that was fenced must hear of the rebalance before it fences the new owner in turn.


@dataclass
class Shared:
    """What a worker's lanes have in common."""

    cluster: Cluster
    topics: Topics
    config: EngineConfig
    linger: float
    stats: Stats
    observers: list[Observer]
    hand_over: Callable[[int, Delivery], Awaitable[None]]
    reply: Callable[[dict[bytes, Reply]], None]


class Lane:
    def __init__(self, shared: Shared, shard: int, path: Path) -> None:
        self._shared, self._topics, self.shard = shared, shared.topics, shard
        self._state = State(shared.cluster, shared.topics, shard, path)
        self._reader: Reader | None = None
        self._damage: DamagedStateError | None = None  # found by a query
        self._committing = asyncio.Lock()  # While it is held, the engine is ahead of the log.
        self._wake = asyncio.Event()
        self._stopping = False
        self.task = asyncio.create_task(self._run(), name=f"shard {shard}")

    @property
    def ready(self) -> bool:
        return self._reader is not None

    def wake(self) -> None:
        self._wake.set()

    async def answer(self, query: Query) -> list[Any]:
        """The answer from committed state, in a list that is empty if the shard cannot answer now."""
        async with self._committing:
            try:
                return [self._reader.answer(query)] if self._reader else []
            except DamagedStateError as error:
                self._reader, self._damage = None, error
                self.wake()
                return []

    async def stop(self, patience: float) -> None:
        """Let a running lane make its last commit, for up to `patience` seconds."""
        self._stopping = True
        self.wake()
        await asyncio.wait([self.task], timeout=patience if self.ready else 0)
        while not self.task.done():  # Before Python 3.12, a wait can swallow a cancellation.
            self.task.cancel()
            await asyncio.wait([self.task], timeout=0.1)

    async def _run(self) -> None:
        rebuilt, quiet_until = False, 0.0
        while not self._stopping:
            damaged, pause = False, 0.0
            try:
                await self._serve()
            except TROUBLE as error:
                if self._state.has_fenced or time.monotonic() > quiet_until:  # An outage is not news every second.
                    log.warning("shard %d starts over from its last commit: %r", self.shard, error)
                    quiet_until = time.monotonic() + 30
                pause = RETRY_AFTER if self._state.has_fenced else RETRY_AFTER / 4
            except DamagedStateError as error:
                if rebuilt and self._state.from_scratch:
                    raise
                log.warning("shard %d discards its RocksDB and restores from the changelog: %s", self.shard, error)
                damaged = rebuilt = True
            finally:
                self._forget()
                self._state.close(damaged=damaged)
            await asyncio.sleep(0 if self._stopping else pause)

    def _forget(self) -> None:
        self._reader, stats = None, self._shared.stats
        for gauge in (stats.tenants, stats.pending, stats.lag, stats.restoring):
            gauge.pop(self.shard, None)
        if hasattr(self, "_merge"):
            del self._engine, self._merge
            # An engine's caches are large and few objects, which the collector would leave for a long time.
            asyncio.get_running_loop().call_later(0.1, gc.collect)

    async def _serve(self) -> None:
        shared, began = self._shared, time.monotonic()
        await self._state.open(lambda left: shared.stats.restoring.update({self.shard: left}))
        shared.stats.restoring.pop(self.shard, None)
        self._engine = Engine(self._state.store, shared.config, self._route, take_turns=True)
        self._merge = Merge([], dict.fromkeys(set(range(self._topics.shards)) - {self.shard}, 0))
        self._merge.peers |= self._state.position.peers
        # Publishing takes a few milliseconds, so the shards take turns.
        self._publish_at = time.monotonic() + PUBLISH_EVERY * (1 + self.shard / self._topics.shards)
        self._report_at = 0.0
        self._unreported = True
        self._damage = None
        self._reader = Reader(self._engine)
        self._find_sources()
        self._measure()
        log.info("shard %d is ready, %.2f s after its assignment or failure", self.shard, time.monotonic() - began)
        fetcher = Fetcher(shared.cluster, self._topics, self.shard, self._merge, shared.hand_over, self._wake)
        try:
            await self._follow(fetcher)
        finally:
            fetcher.close()
        if self._unreported:
            await asyncio.sleep(min(self._publish_at - time.monotonic(), PUBLISH_EVERY))
            await self._step(self._merge.take(0), publish=True)

    async def _follow(self, fetcher: Fetcher) -> None:
        """A fetch starts when the last commit is done, so batches grow with the load and are small without one."""
        while not self._stopping:
            fetcher.request()
            await self._wake.wait()
            self._wake.clear()
            if self._damage:
                raise self._damage
            began = time.monotonic()
            batch = self._merge.take(MOST_EVENTS)
            behind = len(batch.values) == MOST_EVENTS or self._merge.unfetched
            if behind:
                fetcher.request()
            publish = began >= self._publish_at
            if batch.values or publish or self._engine.overdue:
                await self._step(batch, publish)
            if len(batch.values) == MOST_EVENTS or self._engine.overdue:
                self.wake()
                await asyncio.sleep(0)
            elif batch.values and not behind:
                await asyncio.sleep(began + self._shared.linger - time.monotonic())

    async def _step(self, batch: Batch, publish: bool) -> None:
        """One batch, one transaction."""
        merge = self._merge
        if publish:
            self._find_sources()
        times = batch.rows[:, TIME].tolist()
        inputs = Inputs(batch.rows[:, KIND].tolist(), batch.values, times, self._origin(batch), batch.tickets)
        async with self._committing:
            try:
                events = decode_batch(inputs, self._shared.config.limits)
                result = self._engine.process(events, min(merge.watermark, self._sources_known_at), publish)
                records = self._outputs(batch, result, publish)
                self._unreported |= bool(batch.values or result.changes)
                if batch.values or records or result.changes or (publish and self._unreported):
                    sources = merge.sources.values()
                    self._state.position.sources = [(*it.place, it.position, it.time) for it in sources]
                    self._state.position.peers = merge.peers
                    # The position is the truth. The group's offsets are for those who watch the lag.
                    offsets = {source.place: source.position for source in sources} if publish else {}
                    await self._state.commit(records, result.changes, offsets)
                    self._committed(batch, result, times)
            except BaseException:
                self._reader = None
                raise
        if publish:
            self._publish_at, self._unreported = time.monotonic() + publishing_pause(result), False
        self._measure()

    def _outputs(self, batch: Batch, result: Result, publish: bool) -> dict[Place, list[Pair]]:
        topics = self._topics
        streams = ("predictions", "regret", "policies", "rejected")
        records = {topics.place(name, self.shard): pairs for name in streams if (pairs := getattr(result, name))}
        strays = defaultdict(list)
        for index, _, shard in result.forwards:
            strays[shard].append(index)
        records |= {topics.place("forwarded", shard): batch.forward(indices) for shard, indices in strays.items()}
        if publish and time.monotonic() >= self._report_at:
            # Every shard reports to every other, so more of them report less often.
            self._report_at = time.monotonic() + max(1.5, topics.shards / 2 - 0.5)
            progress = report(self.shard, min(self._merge.progress, self._sources_known_at))
            for shard in self._merge.peers:
                records.setdefault(topics.place("forwarded", shard), []).append(progress)
            self._unreported = True
        return records

    def _committed(self, batch: Batch, result: Result, times: list[int]) -> None:
        shared = self._shared
        if result.replies:
            shared.reply(result.replies)
        shared.stats.count(result)
        if self._reader:
            self._reader.committed(result)
        for observer in shared.observers:
            observer.committed(result, times, shared.cluster.now())

    def _measure(self) -> None:
        stats = self._shared.stats
        stats.tenants[self.shard], stats.pending[self.shard] = self._engine.tenant_count, self._engine.pending_count
        stats.lag[self.shard] = self._merge.lag

    def _find_sources(self) -> None:
        """Take up each partition where the position left it. One that was added later is read from its start."""
        saved = {Place(topic, partition): rest for topic, partition, *rest in self._state.position.sources}
        places = self._topics.inputs(self.shard) | {self._topics.place("forwarded", self.shard): FORWARDED}
        for place in sorted(places.keys() - self._merge.sources.keys()):
            self._merge.sources[place] = Source(place, places[place], *saved.get(place, (0, 0)))
        self._sources_known_at = self._topics.checked_at

    def _route(self, tenant: str) -> int | None:
        shard = shard_of(tenant, self._topics.shards)
        return None if shard == self.shard else shard

    def _origin(self, batch: Batch) -> Callable[[int], Origin]:
        def origin(index: int) -> Origin:
            row = batch.rows[index].tolist()
            return self._topics.name(TOPICS[row[TOPIC]]), row[PARTITION], row[OFFSET]

        return origin
