"""A transactional producer that writes whole batches in three round trips.

It never sends a write twice. After any failure it is spent: the caller fences again, which settles the open
transaction one way or the other, and reads the outcome from the log.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any

from aiokafka import errors
from aiokafka.protocol import transaction as protocol
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.structs import TopicPartition

from hedgerow.runtime.kafka.internals.batch_writer import write_batches
from hedgerow.runtime.kafka.internals.cluster import Cluster, by_topic
from hedgerow.runtime.kafka.internals.connections import Address
from hedgerow.runtime.kafka.internals.errors import BrokerError, check
from hedgerow.runtime.kafka.internals.records import Record

TIMEOUT = 30  # Seconds after which the broker aborts a transaction whose worker has gone and not been replaced.
_LONGEST_TIMEOUT = 900  # Kafka's default for transaction.max.timeout.ms.
_BUSY = errors.ConcurrentTransactions.errno  # The previous transaction's markers are still being written.
_ALL_REPLICAS = -1

_Queues = dict[TopicPartition, deque[tuple[memoryview, int]]]


class TransactionalProducer:
    def __init__(self, cluster: Cluster, transactional_id: str) -> None:
        self._cluster, self.id = cluster, transactional_id
        self._coordinator = cluster.metadata_broker
        self._group_coordinator: Address | None = None
        self._producer = self._epoch = -1
        self._sequences: dict[TopicPartition, int] = defaultdict(int)
        self._timeout, self._began, self._writing_took = TIMEOUT, 0.0, 0.0
        self.bytes_written = 0
        self.awaits_markers = False
        """Whether the coordinator is still writing the end of the last transaction to its partitions."""

    def successor(self, transactional_id: str) -> "TransactionalProducer":
        """A producer with another id, which knows how long transactions have taken."""
        other = TransactionalProducer(self._cluster, transactional_id)
        other._timeout, other._writing_took = self._timeout, self._writing_took
        return other

    async def fence(self) -> None:
        """Shut out every earlier producer with this id. On return none of their transactions is open."""
        if self._writing_took > self._timeout / 2:  # Under a tight quota, even the least transaction can take long.
            self._timeout = min(4 * self._timeout, _LONGEST_TIMEOUT)
        self._writing_took, self._group_coordinator = 0.0, None
        self._coordinator = await self._cluster.coordinator(self.id, of_group=False)
        try:
            response = await self._ask(protocol.InitProducerIdRequest(self.id, self._timeout * 1000))
        except BrokerError as error:
            if error.name == "INVALID_TRANSACTION_TIMEOUT":
                self._timeout = max(self._timeout // 2, 1)
            raise
        self._producer, self._epoch = response.producer_id, response.producer_epoch
        self._sequences.clear()

    async def write(self, records: Mapping[TopicPartition, Sequence[Record]]) -> dict[TopicPartition, int]:
        """Write to the open transaction, or to a new one. Returns the offset of each partition's last record."""
        cluster, now = self._cluster, self._cluster.clock.now()
        for partition in records:  # Before the transaction's time starts to run.
            await cluster.connections.wait_for_quota(cluster.leader_address(partition), ProduceRequest.API_KEY)
        await self._ask(protocol.AddPartitionsToTxnRequest(self.id, self._producer, self._epoch, by_topic(records)))
        self._began = time.monotonic()
        queues: dict[int, _Queues] = defaultdict(dict)
        for partition, theirs in records.items():
            batches = write_batches(theirs, now, self._producer, self._epoch, self._sequences[partition])
            queues[cluster.leader(partition)][partition] = deque(batches)
            self._sequences[partition] += len(theirs)
        last: dict[TopicPartition, int] = {}
        writes = [asyncio.ensure_future(self._produce(node, queue, last)) for node, queue in queues.items()]
        try:
            await asyncio.gather(*writes)
        finally:
            for write in writes:
                write.cancel()
            cluster.clock.adjust()
        return last

    async def _produce(self, node: int, queue: _Queues, last: dict[TopicPartition, int]) -> None:
        cluster = self._cluster
        while turn := {partition: batches.popleft() for partition, batches in queue.items() if batches}:
            topics = by_topic((it.topic, (it.partition, data)) for it, (data, _) in turn.items())
            request, sent = ProduceRequest(self.id, _ALL_REPLICAS, TIMEOUT * 1000, topics), time.monotonic()
            # The leader checks with the coordinator that the transaction is open.
            response = await cluster.connections.send(cluster.address(node), request, needs=self._coordinator)
            self._writing_took = time.monotonic() - self._began
            self.bytes_written += sum(len(data) for data, _ in turn.values())
            stamp = -1
            for topic, partitions in response.topics:
                for number, code, offset, appended, *_ in partitions:
                    check(code, f"a write to {topic}", topic=f"Write on the topic {topic}")
                    partition = TopicPartition(topic, number)
                    last[partition] = offset + turn[partition][1] - 1
                    stamp = max(stamp, appended)
            if stamp > 0:
                cluster.clock.take_reading(node, stamp, sent)

    async def add_offsets(self, group: str, offsets: Mapping[TopicPartition, int], note: str) -> None:
        """Commit a consumer group's offsets with the open transaction."""
        await self._ask(protocol.AddOffsetsToTxnRequest(self.id, self._producer, self._epoch, group), group=group)
        topics = by_topic((it.topic, (it.partition, offset, note)) for it, offset in offsets.items())
        request = protocol.TxnOffsetCommitRequest(self.id, group, self._producer, self._epoch, topics)
        if self._group_coordinator not in self._cluster.addresses:
            self._group_coordinator = await self._cluster.coordinator(group, of_group=True)
        await self._ask(request, self._group_coordinator, group)

    async def commit(self) -> None:
        await self._ask(protocol.EndTxnRequest(self.id, self._producer, self._epoch, True))

    async def _ask(self, request: Any, address: Address | None = None, group: str = "") -> Any:
        """A request that commits offsets names their `group`."""
        cluster, pause, deadline = self._cluster, 0.002, time.monotonic() + TIMEOUT
        while True:
            if self._coordinator not in cluster.addresses:
                raise errors.BrokerNotAvailableError(f"the coordinator of {self.id} has left the cluster")
            response = await cluster.connections.send(address or self._coordinator, request, needs=self._coordinator)
            if hasattr(response, "errors"):
                codes = {code: topic for topic, partitions in response.errors for _, code in partitions}
            else:
                codes = {response.error_code: ""}
            self.awaits_markers = _BUSY in codes
            if not self.awaits_markers or time.monotonic() > deadline:
                for code in sorted(filter(None, codes)):
                    check(
                        code,
                        f"the transaction of {self.id}",
                        topic=f"{'Read' if group else 'Write'} on the topic {codes[code]}",
                        group=f"Read on the group {group}",
                        transactional_id=f"Write on the transactional id {self.id}",
                    )
                return response
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.1)
