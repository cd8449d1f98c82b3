"""The Kafka worker: the backend of `hedgerow serve --broker`."""

import asyncio
import fcntl
import logging
import resource
import time
from collections.abc import Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from aiokafka import AIOKafkaProducer

from hedgerow.engine.core import Engine
from hedgerow.engine.storage.store import MemoryStore
from hedgerow.errors import HedgerowError
from hedgerow.events.batches import Reply
from hedgerow.events.config import EngineConfig
from hedgerow.runtime.backend import Layout, Observer, Stats
from hedgerow.runtime.kafka import partitioner
from hedgerow.runtime.kafka.calls import Calls
from hedgerow.runtime.kafka.clocks import CLOSE
from hedgerow.runtime.kafka.internals import batch_writer
from hedgerow.runtime.kafka.internals.connections import follow_brokers
from hedgerow.runtime.kafka.internals.errors import RETRIABLE, StartOver, describe
from hedgerow.runtime.kafka.internals.group import Declare, Group
from hedgerow.runtime.kafka.internals.records import BATCH_BYTES
from hedgerow.runtime.kafka.processor import Processor, Shared
from hedgerow.runtime.kafka.settings import KafkaSettings
from hedgerow.runtime.kafka.shard import Shard
from hedgerow.runtime.kafka.table import discard
from hedgerow.runtime.kafka.topics import Topics
from hedgerow.runtime.queries import Query

log = logging.getLogger(__name__)

KEEP_UNOWNED = 600  # Seconds for which the RocksDB of a shard that has moved is kept, in case it comes back.
STOP_WITHIN = 5.0
PUBLISH_WITHIN = 3.0  # Seconds for which a stopping worker waits to publish its last regret records.
STALLED_AFTER = 4.0  # Seconds without progress after which a shard makes the worker not ready.
_MOST_OPEN_FILES = 1 << 20


class KafkaWorker:
    """An async context. Entering it reaches the broker and joins the group; leaving it commits and leaves the group.

    `declare` puts the table and the agent on the Faust app.
    """

    def __init__(
        self, declare: Declare, brokers: str, data: Path, config: EngineConfig, settings: KafkaSettings
    ) -> None:
        self.stats = Stats()
        self.observers: list[Observer] = []
        self._declare, self._brokers, self._config, self._settings = declare, brokers, config, settings
        self._folder = data.absolute() / "kafka" / settings.prefix  # Faust reads a relative path as inside its own.
        self._shards: dict[int, Shard] = {}
        self._assigned = self._closing = False
        self._moving = asyncio.Lock()
        self._stack = AsyncExitStack()

    @property
    def ready(self) -> bool:
        return self.trouble is None

    @property
    def trouble(self) -> str | None:
        if not self._assigned:
            return "the worker is stopping" if self._closing else "the worker has not joined its consumer group yet"
        if self._topics.absence:
            return self._topics.absence
        if missing := self._topics.missing_inputs:
            return f"{', '.join(sorted(missing))} does not exist: create it, or remove it from kafka.inputs"
        if stalled := self._stalled(STALLED_AFTER):
            more = f" ({len(stalled) - 1} more shards are held up too)" if len(stalled) > 1 else ""
            quota = (
                "; a broker throttles this worker, by its quota" if self._topics.cluster.connections.throttled else ""
            )
            return stalled[0] + more + quota
        return None if self._calls.following else f"{self._topics.name('calls')} cannot be read yet"

    @property
    def layout(self) -> Layout:
        shards, clock = self._topics.shards, self._topics.cluster.clock
        return Layout(shards, partial(partitioner.shard_of, shards=shards), lambda: clock.now() + CLOSE, self._folder)

    async def submit(self, kind: int | Sequence[int], events: Sequence[tuple[str, bytes]]) -> list[Reply]:
        return await self._calls.submit(kind, events)

    async def query(self, query: Query) -> list[Any]:
        return await self._calls.query(query)

    async def wait(self) -> None:
        """Never returns. It raises the error that the worker cannot get past, should one come."""
        await asyncio.shield(self._failure)

    async def __aenter__(self) -> Self:
        try:
            await self._start()
        except BaseException as error:
            await self._stack.aclose()
            raise self._explained(error) from error.__cause__
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _start(self) -> None:
        settings, stack = self._settings, self._stack
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._lock_folder()
        self._topics = topics = Topics(self._brokers, settings, self._config.limits)
        stack.callback(topics.cluster.connections.close)
        await topics.prepare()
        _allow_open_files(topics.shards, len(topics.cluster.brokers))
        # Before joining, so that no shard waits for the compiler.
        for load in (Engine(MemoryStore(), self._config).warm_up, partitioner.load_kernels, batch_writer.load_kernel):
            await asyncio.to_thread(load)
        self._calls = calls = Calls(topics.cluster, topics, await self._start_producer(), self._answer)
        self._group = group = Group(self._declare, settings, topics, self._folder, self._assign)
        topics.cluster.on_new_brokers.append(group.follow_brokers)
        self._processor = Processor(
            Shared(topics, self._config, settings.linger, self.stats, self.observers, group.hand_to_agent, calls.reply)
        )
        for work in (calls.follow(), group.run(), self._watch_cluster(), self._maintain_topics(), self._keep_house()):
            self._run_until_exit(work)
        stack.callback(calls.close)
        stack.push_async_callback(self._stop_shards)

    async def _start_producer(self) -> AIOKafkaProducer:
        """For events that come over HTTP, and messages to other workers."""
        cluster, limits = self._topics.cluster, self._config.limits
        producer = AIOKafkaProducer(
            bootstrap_servers=str(cluster.metadata_broker),
            client_id="hedgerow",
            acks="all",
            max_batch_size=BATCH_BYTES // 2,
            max_request_size=max(limits.control_bytes, limits.event_bytes) + BATCH_BYTES,
            request_timeout_ms=10_000,
            **cluster.security,
        )
        self._stack.push_async_callback(_stop_producer, producer)
        await producer.start()
        cluster.on_new_brokers.append(partial(follow_brokers, producer.client))
        return producer

    def _lock_folder(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock = self._stack.enter_context((self._folder / "lock").open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HedgerowError(f"another worker is using {self._folder}: give each its own --data") from None

    def _run_until_exit(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        task.add_done_callback(self._note_failure)

        async def end() -> None:
            task.cancel()
            await asyncio.wait([task], timeout=STOP_WITHIN)

        self._stack.push_async_callback(end)

    def _note_failure(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            if self._closing or self._failure.done():
                log.error("%s failed while the worker was stopping: %r", task.get_name(), error)
            else:
                self._failure.set_exception(self._explained(error))

    def _explained(self, error: BaseException) -> BaseException:
        """Once it runs, a worker waits out any trouble with Kafka. While it starts, it does not."""
        if isinstance(error, RETRIABLE):
            return HedgerowError(f"lost the Kafka broker at {self._brokers} while starting: {describe(error)}")
        return error

    async def _assign(self, shards: set[int], was_away: bool) -> None:
        """A shard that stays here runs on, with its memory, unless another worker may have had it meanwhile."""
        async with self._moving:
            if self._closing:
                return
            log.info("assigned shards %s of %d", sorted(shards), self._topics.shards)
            await self._release(set(self._shards) if was_away else self._shards.keys() - shards, publishing=0)
            for number in sorted(shards - self._shards.keys()):
                self._shards[number] = Shard(self._processor, number, self._group.table.partition(number))
                self._shards[number].task.add_done_callback(self._note_failure)
            self._assigned, self._assigned_at = True, time.monotonic()

    async def _release(self, shards: set[int], publishing: float) -> None:
        await asyncio.gather(*(self._shards.pop(number).stop(publishing) for number in shards))
        for observer in self.observers if shards else ():
            observer.released()

    async def _stop_shards(self) -> None:
        self._closing, self._assigned = True, False
        async with self._moving:
            await self._release(set(self._shards), PUBLISH_WITHIN)
        self._processor.stop(StartOver("the worker is stopping"))

    async def _answer(self, shard: int, query: Query) -> list[Any]:
        return await self._shards[shard].answer(query) if shard in self._shards else []

    def _stalled(self, patience: float) -> list[str]:
        return [f"shard {it.number} {why}" for it in self._shards.values() if (why := it.trouble(patience))]

    async def _watch_cluster(self) -> None:
        """Notice new leaders, partitions and brokers: once a second, and sooner while a shard is held up."""
        cluster, well_at = self._topics.cluster, time.monotonic()
        while True:
            await asyncio.sleep(0.25)
            now, stalled = time.monotonic(), self._stalled(1.0)
            if not stalled or now > well_at + 15:
                well_at = now
                if stalled:
                    cluster.change_metadata_broker()
            with suppress(*RETRIABLE):
                await cluster.refresh(since=now - (0.2 if stalled else 0.9))

    async def _maintain_topics(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            with suppress(*RETRIABLE):
                await self._topics.maintain()

    async def _keep_house(self) -> None:
        was_ready, quiet_until = False, time.monotonic() + STALLED_AFTER
        while True:
            await asyncio.sleep(1)
            self._processor.wake()
            trouble, now = self.trouble, time.monotonic()
            if trouble and not self._closing and (was_ready or now > quiet_until):
                log.warning("not ready: %s", trouble)
                quiet_until = now + 15
            elif not trouble and not was_ready:
                log.info("ready")
            was_ready = not trouble
            if self._assigned and not self._moving.locked() and now - self._assigned_at > KEEP_UNOWNED:
                for number in set(range(self._topics.shards)) - self._shards.keys():
                    discard(self._group.table.path(number))


def _allow_open_files(shards: int, brokers: int) -> None:
    """A worker may have to take every shard, and each has a RocksDB and connections to every broker."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
    for wanted in (most, 10_240):  # macOS refuses more than the second.
        if soft != resource.RLIM_INFINITY and soft < wanted <= most:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                soft = wanted
    if 0 <= soft < (need := 100 + shards * (8 + 2 * brokers)):
        raise HedgerowError(f"{shards} shards need {need} open files, and the limit is {soft}: raise `ulimit -n`")


async def _stop_producer(producer: AIOKafkaProducer) -> None:
    """It would wait without end for a broker that is down."""
    with suppress(TimeoutError):
        await asyncio.wait_for(producer.stop(), 2)
