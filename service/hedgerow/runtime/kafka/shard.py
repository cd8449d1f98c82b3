"""The life of one shard on this worker: restore, hand batches to the agent, and start over after a failure."""

import asyncio
import gc
import logging
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from aiokafka.structs import TopicPartition

from hedgerow.engine.core import Engine
from hedgerow.errors import CompilingError, DamagedStateError
from hedgerow.events.batches import Reply
from hedgerow.events.config import EngineConfig
from hedgerow.runtime.backend import PUBLISH_EVERY, Observer, Stats, publishing_pause
from hedgerow.runtime.kafka.batching import MOST_INPUT_BYTES, BatchLimit
from hedgerow.runtime.kafka.clocks import TOLERANCE
from hedgerow.runtime.kafka.fetcher import LONG_WAIT, Fetcher
from hedgerow.runtime.kafka.formats.registry import RegistryAway
from hedgerow.runtime.kafka.internals.errors import RETRIABLE, StartOver, describe
from hedgerow.runtime.kafka.merge import FORWARDED, Batch, Merge, Source, report
from hedgerow.runtime.kafka.settings import OUTPUTS
from hedgerow.runtime.kafka.step import Step
from hedgerow.runtime.kafka.table import TablePartition
from hedgerow.runtime.kafka.topics import Topics, number_of, shard_of
from hedgerow.runtime.kafka.transaction import Transaction
from hedgerow.runtime.queries import Query, Reader

log = logging.getLogger(__name__)

RETRY_AFTER = 0.2
FENCED_PAUSE = 1.0  # A worker that was fenced must hear of the rebalance before it fences the new owner in turn.
IDLE_PAUSE = 0.005  # Between calls to an engine that has work left and cannot do it yet.
_KEEPING_UP = 10  # Seconds by which a shard may lag, and count as keeping up.
_FORWARDING = 100  # Milliseconds allowed for a record to come by way of another shard.
_HOLD_OFFSETS = 60  # The most seconds for which the group's offsets wait for events that the engine has deferred.
_FENCED = ("INVALID_PRODUCER_EPOCH", "PRODUCER_FENCED", "INVALID_TXN_STATE", "INVALID_PRODUCER_ID_MAPPING")


@dataclass
class Shared:
    """What a worker's shards have in common."""

    topics: Topics
    config: EngineConfig
    linger: float
    stats: Stats
    observers: list[Observer]
    hand_to_agent: Callable[[Step], Awaitable[None]]
    reply: Callable[[dict[bytes, Reply]], None]


class Shard:
    def __init__(self, shared: Shared, number: int, state: TablePartition) -> None:
        self._shared, self._topics, self._clock = shared, shared.topics, shared.topics.cluster.clock
        self.number, self._state = number, state
        self._limit = BatchLimit()
        self._report_every = max(1.5, shared.topics.shards / 2 - 0.5)  # Each shard reports to every other.
        self._reader: Reader | None = None
        self._fetcher: Fetcher | None = None
        self._damage: DamagedStateError | None = None  # found by a query
        self._committing = asyncio.Lock()  # While it is held, the engine is ahead of the log.
        self._wake = asyncio.Event()
        self._stopping = False
        self._restorable = True  # False once a restore has been tried on a damaged tenant, which is then quarantined.
        self._last_failure = ""
        self._waits: dict[str, float] = {}  # since when it has been held up, by cause
        self.task = asyncio.create_task(self._run(), name=f"shard {number}")

    def trouble(self, patience: float) -> str | None:
        """Why the shard is not serving, or has been held up for more than `patience` seconds."""
        markers = "waits for its coordinator to end the last transaction, which a silent broker can delay"
        if self._reader is None or self._fetcher is None:
            if self._state.producer.awaits_markers:
                return markers
            if left := self._shared.stats.restoring.get(self.number):
                return f"is restoring its state, with {left} records to go"
            return f"is starting over: {self._last_failure}" if self._last_failure else "is starting"
        waits = [(since, cause) for cause, since in self._waits.items()]
        since, cause = min([*waits, self._fetcher.longest_wait() or (time.monotonic(), "")])
        if time.monotonic() - since <= patience:
            return None
        return markers if self._state.producer.awaits_markers else cause

    def wake(self) -> None:
        self._wake.set()

    async def answer(self, query: Query) -> list[Any]:
        """The answer from committed state, in a list that is empty if the shard cannot answer now."""
        async with self._committing:
            try:
                if query.what == "transfer":  # It may leave the engine with work.
                    self.wake()
                return [self._reader.answer(query)] if self._reader else []
            except CompilingError:
                return []
            except DamagedStateError as error:
                self._reader, self._damage = None, error
                self.wake()
                return []

    async def stop(self, patience: float) -> None:
        """Let a running shard make its last commit, for up to `patience` seconds."""
        self._stopping = True
        self.wake()
        await asyncio.wait([self.task], timeout=patience if self._reader else 0)
        while not self.task.done():  # Before Python 3.12, a wait can swallow a cancellation.
            self.task.cancel()
            await asyncio.wait([self.task], timeout=0.1)

    async def _run(self) -> None:
        rebuilt, quiet_until = False, time.monotonic() + 3  # A new cluster takes a moment to set up its coordinators.
        while not self._stopping:
            damaged, pause = False, 0.0
            try:
                await self._serve()
            except (*RETRIABLE, RegistryAway) as error:
                self._last_failure, code = describe(error), getattr(error, "name", None)
                if self._fetcher or time.monotonic() > quiet_until:  # An outage is not news each time.
                    log.warning("shard %d starts over from its last commit: %s", self.number, self._last_failure)
                    quiet_until = time.monotonic() + 30
                if code == "MESSAGE_SIZE_TOO_LARGE":
                    self._topics.doubt()
                self._limit.reset()
                pause = FENCED_PAUSE if code in _FENCED else RETRY_AFTER
            except DamagedStateError as error:
                was_serving = self._fetcher is not None
                if self._state.from_scratch and (not self._restorable if was_serving else rebuilt):
                    raise
                log.warning("shard %d discards its RocksDB and restores from the changelog: %s", self.number, error)
                damaged, rebuilt, self._restorable = True, True, not was_serving
            finally:
                self._forget()
                self._state.close(damaged=damaged)
            await asyncio.sleep(0 if self._stopping else pause)

    def _forget(self) -> None:
        stats = self._shared.stats
        for gauge in (stats.tenants, stats.pending, stats.lag, stats.restoring):
            gauge.pop(self.number, None)
        if self._fetcher:
            self._fetcher.close()
            del self._engine, self._merge
            # An engine's caches are large and few objects, which the collector would leave for a long time.
            asyncio.get_running_loop().call_later(0.1, gc.collect)
        self._reader = self._fetcher = None
        self._waits.clear()

    async def _serve(self) -> None:
        shared, topics, began = self._shared, self._topics, time.monotonic()
        await topics.cluster.refresh(since=began - RETRY_AFTER)
        self._check_topics()
        await topics.predictions.register()
        await self._state.open(lambda left: shared.stats.restoring.update({self.number: left}))
        shared.stats.restoring.pop(self.number, None)
        position = self._state.position
        self._engine = Engine(
            self._state.store,
            shared.config,
            self._route,
            take_turns=True,
            restorable=self._restorable,
            record_bytes=topics.value_bytes(*OUTPUTS),
        )
        self._merge = Merge([], dict.fromkeys(set(range(topics.shards)) - {self.number}, 0) | position.peers)
        self._fetcher = Fetcher(topics, position.topic_ids, self._merge, self._wake)
        self._reader, self._damage, self._last_failure = Reader(self._engine), None, ""
        # Publishing takes a few milliseconds, so the shards take turns.
        self._publish_at = time.monotonic() + PUBLISH_EVERY * (1 + self.number / topics.shards)
        self._report_at, self._offsets_owed, self._offsets_at = 0.0, True, time.monotonic()
        self._find_sources()
        self._rewind_engine()
        self._measure()
        log.info("shard %d is ready, %.2f s after its assignment or failure", self.number, time.monotonic() - began)
        await self._follow(self._fetcher)
        if self._offsets_owed:
            await asyncio.sleep(min(self._publish_at - time.monotonic(), PUBLISH_EVERY))
            await self._step(self._merge.take(0), publish=True)

    async def _follow(self, fetcher: Fetcher) -> None:
        """A fetch starts when the last commit is done, so batches grow with the load and are small without one."""
        engine, merge = self._engine, self._merge
        while not self._stopping:
            fetcher.request(self._until_next_answer())
            await self._wake.wait()
            self._wake.clear()
            began = time.monotonic()
            self._check_assumptions()
            batch = merge.take(0 if engine.full else self._limit.events, MOST_INPUT_BYTES)
            behind = batch.was_cut or merge.unfetched
            if behind:
                fetcher.request()
            publish = began >= self._publish_at
            is_due = publish or engine.overdue or (engine.next_answer or math.inf) <= self._present()
            worked = (batch.values or is_due) and await self._step(batch, publish)
            self._note_wait("takes no events until its learners have caught up", engine.full and not batch.values)
            self._note_wait("holds events back for others that are stamped earlier", merge.held and not batch.values)
            if batch.was_cut or engine.overdue:
                self.wake()
                await asyncio.sleep(0 if worked else IDLE_PAUSE)
            elif batch.values and not behind:
                await asyncio.sleep(began + self._shared.linger - time.monotonic())

    async def _step(self, batch: Batch, publish: bool) -> bool:
        """Have the agent process and commit one batch. Returns whether there was anything to commit."""
        shared, producer, began = self._shared, self._state.producer, time.monotonic()
        if publish:
            self._find_sources()
        transaction, written = self._begin(batch, publish), producer.bytes_written
        # The engine applies deadlines between events, so a later event must not end a wait for one that is behind it.
        until = batch.ordered_until
        times = min(self._watermark(), until), min(self._present(), until)
        may_hold = began < self._offsets_at + _HOLD_OFFSETS
        step = Step(self.number, self._engine, *times, publish, transaction, batch, self._topics, may_hold)
        async with self._committing:
            try:
                self._note_wait("waits for Kafka to take a transaction", True)
                await shared.hand_to_agent(step)
                await step.finished()
                self._note_wait("waits for Kafka to take a transaction", False)
            except BaseException:
                self._reader = None
                raise
            if transaction.needed:
                self._count(step)
        if step.result.replies:
            shared.reply(step.result.replies)
        # Deferred events and regret records take time too, and a smaller batch would not spare it.
        cpu_seconds = 0 if publish or self._engine.overdue else step.cpu_seconds
        seconds, written = time.monotonic() - began, producer.bytes_written - written
        self._limit.learn(len(batch.values), cpu_seconds=cpu_seconds, seconds=seconds, written=written)
        self._offsets_owed = not transaction.group_offsets and (self._offsets_owed or transaction.needed)
        self._offsets_at = began if transaction.group_offsets else self._offsets_at
        if publish:
            self._publish_at = time.monotonic() + publishing_pause(step.result)
        self._measure()
        return transaction.needed

    def _begin(self, batch: Batch, publish: bool) -> Transaction:
        """A transaction with the shard's own part: how far it has read, and now and then a report of its progress."""
        merge, position, transaction = self._merge, self._state.position, self._state.begin()
        position.sources = [it for it in position.sources if it[:2] not in merge.sources]  # of inputs that have gone
        position.sources += [(topic, number, it.position, it.time) for (topic, number), it in merge.sources.items()]
        position.peers = dict(merge.peers)
        transaction.needed = bool(batch.values) or (publish and self._offsets_owed)
        if publish:
            transaction.group_offsets = {it.partition: it.position for it in merge.sources.values()}
        if publish and time.monotonic() >= self._report_at:
            self._report_at, transaction.needed = time.monotonic() + self._report_every, True
            progress = report(self.number, min(merge.progress, self._sources_known_at))
            for shard in merge.peers:
                transaction.send("forwarded", [progress], shard)
        return transaction

    def _watermark(self) -> int:
        return min(self._merge.watermark, self._sources_known_at)

    def _present(self) -> int:
        """The watermark is seconds old. While all shards keep up, waiting for advice goes by this one's own inputs.

        That will not do for foreign topics: as a rule their advice comes by way of other shards, which may lag.
        """
        merge, watermark = self._merge, self._watermark()
        keeping_up = self._clock.now() - watermark < 1000 * (_KEEPING_UP + self._report_every)
        if not keeping_up or (merge.peers and self._topics.has_foreign_questions) or merge.held or merge.unfetched:
            return watermark
        return max(watermark, min(merge.progress, self._clock.now()) - _FORWARDING)

    def _until_next_answer(self) -> float:
        """Seconds until a question stops waiting for advice. Only a fetch can show that no more has come."""
        due = self._engine.next_answer
        left = LONG_WAIT if due is None else (due + _FORWARDING - self._clock.now()) / 1000
        return left if left > -1 else LONG_WAIT  # Long past it, something else is in the way.

    def _check_topics(self) -> None:
        if self._topics.faults:
            raise StartOver(" ".join(self._topics.faults))

    def _check_assumptions(self) -> None:
        if self._damage:
            raise self._damage
        self._check_topics()
        if gone := self._topics.missing_inputs.intersection(topic for topic, _ in self._merge.sources):
            raise StartOver(f"{min(gone)} was deleted")
        if self._merge.latest > self._clock.now() + 2 * TOLERANCE:
            raise StartOver("the time has gone back")

    def _rewind_engine(self) -> None:
        if (ahead := self._engine.clock - self._clock.now()) > TOLERANCE:
            log.warning(
                "shard %d had gone %.0f s into the future, by a wrong clock: it returns", self.number, ahead / 1e3
            )
            self._engine.rewind(self._clock.now())

    def _note_wait(self, cause: str, waiting: bool) -> None:
        if waiting:
            self._waits.setdefault(cause, time.monotonic())
        else:
            self._waits.pop(cause, None)

    def _count(self, step: Step) -> None:
        self._shared.stats.count(step.result)
        for observer in self._shared.observers:
            observer.committed(step.result, step.inputs.times, self._clock.now())

    def _measure(self) -> None:
        stats = self._shared.stats
        stats.tenants[self.number], stats.pending[self.number] = self._engine.tenant_count, self._engine.pending_count
        stats.lag[self.number] = self._merge.lag

    def _find_sources(self) -> None:
        """Take up each partition where the position left it. One that was added later is read from its start."""
        topics, sources = self._topics, self._merge.sources
        saved = {TopicPartition(topic, number): rest for topic, number, *rest in self._state.position.sources}
        kinds = topics.inputs(self.number) | {topics.partition("forwarded", self.number): FORWARDED}
        for partition in sorted(kinds.keys() - sources.keys()):
            offset, at = saved.get(partition, (0, 0))
            topic = number_of(partition.topic) if partition.topic in topics.foreign else None
            sources[partition] = Source(partition, kinds[partition], offset, at, topic, topics.passed_headers)
        self._sources_known_at = self._clock.at(topics.cluster.refreshed)

    def _route(self, tenant: str) -> int | None:
        shard = shard_of(tenant, self._topics.shards)
        return None if shard == self.number else shard
