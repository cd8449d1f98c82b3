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

from hedgerow.runtime.kafka.internals.cluster import Cluster, Place, by_topic, check
from hedgerow.runtime.kafka.internals.records import Pair, write_batches

TIMEOUT = 30  # Seconds after which the broker aborts a transaction whose worker has gone and not been replaced.
_BUSY = errors.ConcurrentTransactions.errno  # The previous transaction's markers are still being written.
_ALL_REPLICAS = -1


class Transactor:
    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster = cluster
        self._name = name
        self._coordinator = self._producer = self._epoch = -1
        self._group_coordinator: int | None = None
        self._sequences: dict[Place, int] = defaultdict(int)

    async def fence(self) -> None:
        """Shut out every earlier producer of this name. On return none of their transactions is open."""
        self._coordinator = await self._cluster.coordinator(self._name, of_group=False)
        response = await self._ask(protocol.InitProducerIdRequest(self._name, TIMEOUT * 1000))
        self._producer, self._epoch = response.producer_id, response.producer_epoch
        self._group_coordinator = None
        self._sequences.clear()

    async def write(self, records: Mapping[Place, Sequence[Pair]]) -> dict[Place, int]:
        """Write to the open transaction, or to a new one. Returns the offset of each partition's last record."""
        identity = self._name, self._producer, self._epoch
        await self._ask(protocol.AddPartitionsToTxnRequest(*identity, by_topic(records)))
        now = self._cluster.now()
        queues: dict[int, dict[Place, deque[tuple[bytes, int]]]] = defaultdict(dict)
        for place, pairs in records.items():
            batches = write_batches(pairs, now, self._producer, self._epoch, self._sequences[place])
            queues[self._cluster.leader(place)][place] = deque(batches)
            self._sequences[place] += len(pairs)
        last: dict[Place, int] = {}
        await asyncio.gather(*(self._produce(node, queue, last) for node, queue in queues.items()))
        return last

    async def _produce(self, node: int, queue: dict[Place, deque[tuple[bytes, int]]], last: dict[Place, int]) -> None:
        while turn := {place: batches.popleft() for place, batches in queue.items() if batches}:
            topics = by_topic((place.topic, (place.partition, data)) for place, (data, _) in turn.items())
            sent = time.monotonic()
            request = ProduceRequest(self._name, _ALL_REPLICAS, TIMEOUT * 1000, topics)
            stamp = -1
            for topic, partitions in (await self._cluster.send(node, request, self._name)).topics:
                for partition, code, offset, appended, *_ in partitions:
                    check(code, f"a write to {topic}")
                    place = Place(topic, partition)
                    last[place] = offset + turn[place][1] - 1
                    stamp = max(stamp, appended)
            if stamp > 0:
                self._cluster.set_clock(stamp, sent)

    async def add_offsets(self, group: str, offsets: Mapping[Place, int], note: str) -> None:
        """Commit a consumer group's offsets with the open transaction."""
        await self._ask(protocol.AddOffsetsToTxnRequest(self._name, self._producer, self._epoch, group))
        topics = by_topic((place.topic, (place.partition, offset, note)) for place, offset in offsets.items())
        request = protocol.TxnOffsetCommitRequest(self._name, group, self._producer, self._epoch, topics)
        if self._group_coordinator is None:
            self._group_coordinator = await self._cluster.coordinator(group, of_group=True)
        await self._ask(request, self._group_coordinator)

    async def commit(self) -> None:
        await self._ask(protocol.EndTxnRequest(self._name, self._producer, self._epoch, True))

    async def _ask(self, request: Any, node: int | None = None) -> Any:
        pause, deadline = 0.002, time.monotonic() + TIMEOUT
        while True:
            response = await self._cluster.send(self._coordinator if node is None else node, request, self._name)
            if hasattr(response, "errors"):
                codes = {code for _, partitions in response.errors for _, code in partitions}
            else:
                codes = {response.error_code}
            if _BUSY not in codes or time.monotonic() > deadline:
                for code in sorted(codes):
                    check(code, f"the transaction of {self._name}")
                return response
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.1)
