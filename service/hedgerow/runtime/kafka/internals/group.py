"""The Faust app: it keeps the consumer group, assigns the shards, runs the agent and holds the table.

Three stock parts are replaced, because they lose or repeat events:

- The agent's stream carries whole batches that the shards have fetched, and the consumer commits nothing.
- The table is written by partition, and only after a transaction has committed.
- The table is restored shard by shard after fencing, so Faust's recovery, which stops everything, is left out.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any

import faust
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError
from faust.stores import rocksdb
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from mode import Service
from mode.utils.objects import cached_property
from mode.utils.queues import FlowControlEvent

from hedgerow.runtime.kafka.credentials import faust_credentials
from hedgerow.runtime.kafka.internals.connections import follow_brokers
from hedgerow.runtime.kafka.internals.errors import RefusedError, name_of
from hedgerow.runtime.kafka.settings import KafkaSettings
from hedgerow.runtime.kafka.table import TablePartition
from hedgerow.runtime.kafka.topics import Topics

Declare = Callable[[Any, Topics], None]
"""Puts one table and one agent on a Faust app."""

log = logging.getLogger(__name__)
log.setLevel(logging.WARNING)  # The subclasses below narrate their starts and stops to it.


class _Membership(driver.AIOKafkaConsumerThread):
    """aiokafka's consumer on Faust's thread. It keeps up the heartbeat and fetches nothing."""

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        consumer = self._ensure_consumer()
        consumer.pause(*consumer.assignment())
        await super().on_partitions_assigned(assigned, generation_id)

    async def poll(self) -> None:
        """Show that the worker's own loop lives. The group also stands still until its errors are collected."""
        await self.call_thread(self._ensure_consumer().getmany)

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would warn that records are not fetched or acknowledged in its way."""


class _GroupConsumer(driver.Consumer):
    def _new_consumer_thread(self) -> _Membership:
        return _Membership(self, loop=self.loop, beacon=self.beacon)

    @Service.task  # type: ignore[untyped-decorator]
    async def _stay_in_group(self) -> None:
        while not self.should_stop:
            await self.sleep(1.0)
            try:
                if not self.should_stop:
                    await self._thread.poll()
            except KafkaError as error:
                log.warning("trouble with the consumer group: %r", error)
                if getattr(error, "errno", None) in _REFUSALS:
                    group = self.app.conf.id
                    what = f"this worker a place in the group {group}"
                    acl = f"Read on the group {group}" if error.errno == GroupAuthorizationFailedError.errno else ""
                    raise RefusedError(name_of(error.errno), what, acl) from None


_REFUSALS = {23, 24, 26, 29, 30}  # Another program's group, a bad name or session timeout, or no permission.


class _Transport(driver.Transport):
    Consumer = _GroupConsumer


class _Store(rocksdb.Store):
    async def on_rebalance(self, *_: Any) -> None:
        """A partition's database stays open while its shard runs."""


class PartitionedTable(faust.Table):
    """A table that is read and written a partition at a time, in step with Kafka's transactions."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._partitions: dict[int, TablePartition] = {}

    def partition(self, shard: int) -> TablePartition:
        if shard not in self._partitions:
            self._partitions[shard] = TablePartition(self.app.service_topics, shard, self.path(shard))
        return self._partitions[shard]

    def path(self, shard: int) -> Path:
        """Where a partition's RocksDB is kept."""
        return self.data.partition_path(shard)

    def _new_store(self) -> _Store:
        return _Store("rocksdb://", self.app, self, table_name=self.name, loop=self.loop, driver="rocksdict")


class _Tables(TableManager):
    async def on_start(self) -> None:
        await self._update_channels()

    def on_partitions_revoked(self, revoked: set[TP]) -> None:
        """Shards run on through a rebalance. If one moves, its new owner fences it."""

    async def on_rebalance(self, *_: Any) -> None:
        self.app.consumer.resume_flow()


class _SteadyFlow(FlowControlEvent):
    """Faust would hold up the agent during a rebalance, and drop what was queued for it."""

    def suspend(self) -> None:
        pass

    def clear(self) -> None:
        pass


class _App(faust.App):
    class BootStrategy(faust.App.BootStrategy):
        enable_kafka_producer = False
        enable_sensors = False
        enable_web = False

    service_topics: Topics

    @cached_property  # type: ignore[untyped-decorator]
    def flow_control(self) -> _SteadyFlow:
        return _SteadyFlow(initially_suspended=False, loop=self.loop)

    def on_rebalance_return(self) -> None:
        self.on_rebalance_end()

    def _init_fixups(self) -> list[Any]:
        """Faust would set up Django if the environment named its settings."""
        return []

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)


class Group:
    """This worker's place in the consumer group.

    `assign` is told the shards after each rebalance, and whether the worker may have been away since the last.
    """

    def __init__(
        self,
        declare: Declare,
        settings: KafkaSettings,
        topics: Topics,
        folder: Path,
        assign: Callable[[set[int], bool], Awaitable[None]],
    ) -> None:
        self._topics, self._assign = topics, assign
        self._generation = -1
        self._forwarded = topics.name("forwarded")
        self._app = app = _App(
            settings.prefix,
            loop=asyncio.get_running_loop(),
            env={},  # Faust would let variables such as APP_VERSION and BROKER_URL overrule what is given here.
            broker=[f"kafka://{topics.cluster.metadata_broker}"],
            broker_client_id="hedgerow",
            broker_credentials=faust_credentials(topics.cluster.security),
            broker_session_timeout=settings.session_timeout,
            broker_heartbeat_interval=min(1.0, settings.session_timeout / 4),
            broker_request_timeout=settings.session_timeout + 35,
            broker_rebalance_timeout=settings.session_timeout + 30,
            broker_max_poll_interval=300,
            datadir=folder,
            tabledir=folder / "tables",
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            Table=PartitionedTable,
            TableManager=_Tables,
        )
        app.service_topics = topics
        declare(app, topics)
        [self._agent], [table] = app.agents.values(), app.tables.values()
        self.table: PartitionedTable = table
        app.on_partitions_assigned.connect(self._assigned)

    async def _assigned(self, _: Any, assigned: Iterable[TP], **__: Any) -> None:
        previous, self._generation = self._generation, self._app.consumer_generation_id
        shards = {tp.partition for tp in assigned if tp.topic == self._forwarded and tp.partition < self._topics.shards}
        await self._assign(shards, self._generation != previous + 1)

    async def hand_to_agent(self, value: object) -> None:
        """Put a value in the agent's stream."""
        await next(iter(self._agent._actors)).stream.channel.put(value)  # Its actors share one queue.

    def follow_brokers(self, brokers: dict[int, Any]) -> None:
        thread = self._app.consumer._thread
        if thread._consumer is not None:
            thread.thread_loop.call_soon_threadsafe(follow_brokers, thread._consumer._client, brokers)

    async def run(self) -> None:
        """Stay in the group until cancelled, then leave it. Raises whatever makes Faust crash."""
        try:
            await self._app.start()
            await self._app.wait_until_stopped()
            raise self._app.crash_reason or RuntimeError("Faust stopped")
        finally:
            await self._app.stop()
