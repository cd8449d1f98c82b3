"""The Kafka worker: the backend of `hedgerow serve --broker`."""

import asyncio
import fcntl
import logging
import time
from collections.abc import Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, Self

from aiokafka import AIOKafkaProducer

from hedgerow.engine.core import Engine
from hedgerow.engine.storage.store import MemoryStore
from hedgerow.errors import HedgerowError
from hedgerow.events.batches import Reply
from hedgerow.events.config import EngineConfig
from hedgerow.runtime.backend import Observer, Stats
from hedgerow.runtime.kafka.calls import Calls
from hedgerow.runtime.kafka.internals.cluster import TROUBLE, Cluster
from hedgerow.runtime.kafka.internals.group import Group
from hedgerow.runtime.kafka.internals.records import BATCH_BYTES
from hedgerow.runtime.kafka.lane import Lane, Shared
from hedgerow.runtime.kafka.settings import KafkaSettings
from hedgerow.runtime.kafka.state import discard
from hedgerow.runtime.kafka.topics import prepare
from hedgerow.runtime.queries import Query

log = logging.getLogger(__name__)

KEEP_UNOWNED = 600  # Seconds for which the RocksDB of a shard that has moved is kept, in case it comes back.
STOP_WITHIN = 5.0


class KafkaWorker:
    """An async context. Entering it reaches the broker and joins the group; leaving it commits and leaves the group."""

    def __init__(self, brokers: str, data: Path, config: EngineConfig, settings: KafkaSettings) -> None:
        self.stats = Stats()
        self.observers: list[Observer] = []
        self._brokers, self._config, self._settings = brokers, config, settings
        self._folder = data.absolute() / "kafka" / settings.prefix  # Faust reads a relative path as inside its own.
        self._lanes: dict[int, Lane] = {}
        self._assigned = self._closing = False
        self._moving = asyncio.Lock()
        self._stack = AsyncExitStack()

    @property
    def ready(self) -> bool:
        return self._assigned and self._calls.following and all(lane.ready for lane in self._lanes.values())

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
        settings, limits, stack = self._settings, self._config.limits, self._stack
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._lock_folder()
        connection = settings.connection()
        self._cluster = cluster = Cluster(self._brokers, connection)
        stack.push_async_callback(cluster.close)
        await cluster.connect(settings.connect_timeout)
        self._topics = topics = await prepare(cluster, settings, limits)
        # Before joining, so that no shard waits for the compiler.
        await asyncio.to_thread(Engine(MemoryStore(), self._config).warm_up)
        producer = AIOKafkaProducer(
            bootstrap_servers=self._brokers,
            client_id="hedgerow",
            acks="all",
            max_batch_size=BATCH_BYTES // 2,
            max_request_size=max(limits.control_bytes, limits.event_bytes) + BATCH_BYTES,
            request_timeout_ms=10_000,
            **connection,
        )
        stack.push_async_callback(_stop_producer, producer)
        await producer.start()
        self._calls = calls = Calls(cluster, topics, producer, self._answer)
        self._group = group = Group(
            self._brokers, settings, topics, self._folder, self._assign, lambda it: it.fetcher.receive(it)
        )
        self._shared = Shared(
            cluster, topics, self._config, settings.linger, self.stats, self.observers, group.hand_over, calls.reply
        )
        for work in (calls.follow(), group.run(), self._keep_house()):
            self._run_until_exit(work)
        stack.callback(calls.close)
        stack.push_async_callback(self._stop_lanes)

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
        if isinstance(error, TROUBLE):
            return HedgerowError(f"lost the Kafka broker at {self._brokers} while starting: {error!r}")
        return error

    async def _assign(self, shards: set[int], was_away: bool) -> None:
        """A shard that stays here runs on, with its memory, unless another worker may have had it meanwhile."""
        async with self._moving:
            if self._closing:
                return
            log.info("assigned shards %s of %d", sorted(shards), self._topics.shards)
            await self._release(set(self._lanes) if was_away else self._lanes.keys() - shards, patience=0.2)
            for shard in sorted(shards - self._lanes.keys()):
                self._lanes[shard] = Lane(self._shared, shard, self._group.database_path(shard))
                self._lanes[shard].task.add_done_callback(self._note_failure)
            self._assigned, self._assigned_at = True, time.monotonic()

    async def _release(self, shards: set[int], patience: float) -> None:
        await asyncio.gather(*(self._lanes.pop(shard).stop(patience) for shard in shards))
        for observer in self.observers if shards else ():
            observer.released()

    async def _stop_lanes(self) -> None:
        self._closing, self._assigned = True, False
        async with self._moving:
            await self._release(set(self._lanes), STOP_WITHIN)

    async def _answer(self, shard: int, query: Query) -> list[Any]:
        return await self._lanes[shard].answer(query) if shard in self._lanes else []

    async def _keep_house(self) -> None:
        while True:
            await asyncio.sleep(1)
            for lane in self._lanes.values():
                lane.wake()
            with suppress(*TROUBLE):
                await self._topics.refresh(self._cluster)
            if self._assigned and not self._moving.locked() and time.monotonic() - self._assigned_at > KEEP_UNOWNED:
                for shard in set(range(self._topics.shards)) - self._lanes.keys():
                    discard(self._group.database_path(shard))


async def _stop_producer(producer: AIOKafkaProducer) -> None:
    """It would wait without end for a broker that is down."""
    with suppress(TimeoutError):
        await asyncio.wait_for(producer.stop(), 2)
