"""An idempotent producer that creates no topic, and that outlives a batch which the broker refuses."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, MessageSizeTooLargeError, RecordListTooLargeError, UnknownTopicOrPartitionError
from aiokafka.partitioner import DefaultPartitioner

from hedgerow.errors import InputError
from hedgerow.events.decoding import address_of

Headers = list[tuple[str, bytes]]

BATCH_BYTES = 500_000
BUFFER_BYTES = 4_000_000  # This much of a long stream is sorted by partition and written, before more is read.
LARGEST_BYTES = 2**26  # A broker hangs up on a request of 100 MB. Below this size the topic's own limit decides.


class _Record(NamedTuple):
    key: bytes | None
    value: bytes
    headers: Headers


class Producer:
    def __init__(self, connection: dict[str, Any], connect_timeout: float, patience: float) -> None:
        self._connection, self._connect_timeout, self._patience = connection, connect_timeout, patience
        self._producer: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()
        self._turns: defaultdict[tuple[str, int], asyncio.Lock] = defaultdict(asyncio.Lock)  # by topic and partition

    async def close(self) -> None:
        if self._producer:
            await self._drop(self._producer, 2)

    async def write(self, topic: str, events: Iterable[tuple[bytes, Headers]]) -> None:
        """Put each event on its tenant's partition, in order."""
        async with asyncio.timeout(self._patience):
            _, partitions = await self._connected(topic)
        refused: list[_Record] = []
        for buffers in _by_partition(events, partitions):
            deliveries = (self._deliver(topic, partition, records) for partition, records in buffers.items())
            for outcome in await asyncio.gather(*deliveries, return_exceptions=True):
                if isinstance(outcome, BaseException):
                    raise outcome
                refused += outcome
        if refused:
            tenant, id = address_of(refused[0].value)
            more = f", and so are {len(refused) - 1} more" if len(refused) > 1 else ""
            raise InputError(
                f"the event {id!r} of the tenant {tenant!r}, with {len(refused[0].value)} bytes, is larger than "
                f"max.message.bytes of {topic}{more}. Any other events were written.",
                "limit",
            )

    async def _deliver(self, topic: str, partition: int, records: list[_Record]) -> list[_Record]:
        """Write one batch at a time, and return the records that are too large even alone."""
        refused = [record for record in records if len(record.value) > LARGEST_BYTES]
        records = [record for record in records if len(record.value) <= LARGEST_BYTES]
        done, most = 0, len(records)
        async with asyncio.timeout(self._patience) as limit, self._turns[topic, partition]:
            while done < len(records):
                count, taken = await self._send_batch(topic, partition, records[done : done + most])
                limit.reschedule(asyncio.get_running_loop().time() + self._patience)
                if taken:
                    done += count
                elif count > 1:
                    most = count // 2
                else:
                    refused.append(records[done])
                    done += 1
        return refused

    async def _send_batch(self, topic: str, partition: int, records: list[_Record]) -> tuple[int, bool]:
        """How many of the records went into one batch, and whether that was small enough for the broker."""
        producer, _ = await self._connected(topic)
        batch = producer.create_batch()
        for key, value, headers in records:
            if batch.append(timestamp=None, key=key, value=value, headers=headers) is None:
                break
        try:
            await (await producer.send_batch(batch, topic, partition=partition))
        except KafkaError as error:
            # The batch has used up sequence numbers, so the broker would refuse all that follow as out of order.
            await self._drop(producer, self._patience)
            if isinstance(error, MessageSizeTooLargeError | RecordListTooLargeError):
                return batch.record_count(), False
            raise
        return batch.record_count(), True

    async def _connected(self, topic: str) -> tuple[AIOKafkaProducer, int]:
        """A producer that knows the topic, and the topic's number of partitions.

        It only ever lists all topics: a broker creates one that is asked for by name, with a single partition.
        """
        deadline = asyncio.get_running_loop().time() + self._connect_timeout
        while True:
            async with self._connecting:
                producer = self._producer = self._producer or await self._start()
                if not producer.client.cluster.partitions_for_topic(topic):
                    answered = await producer.client.force_metadata_update()
                if producer is not self._producer:  # It was dropped meanwhile.
                    continue
                if partitions := producer.client.cluster.partitions_for_topic(topic):
                    return producer, len(partitions)
            if asyncio.get_running_loop().time() > deadline:
                raise UnknownTopicOrPartitionError if answered else TimeoutError
            await asyncio.sleep(0.2)

    async def _start(self) -> AIOKafkaProducer:
        producer = AIOKafkaProducer(
            enable_idempotence=True,
            max_batch_size=BATCH_BYTES,
            request_timeout_ms=round(1000 * self._connect_timeout),
            **self._connection,
        )
        try:
            await producer.start()
        except BaseException:
            await self._drop(producer, 2)
            raise
        return producer

    async def _drop(self, producer: AIOKafkaProducer, patience: float) -> None:
        """Stop it, once its batches for other partitions are written."""
        if self._producer is producer:
            self._producer = None
        with suppress(TimeoutError, KafkaError):  # It would wait without end for a broker that is down.
            await asyncio.wait_for(producer.stop(), patience)


def _by_partition(events: Iterable[tuple[bytes, Headers]], partitions: int) -> Iterator[dict[int, list[_Record]]]:
    buffers, size = defaultdict[int, list[_Record]](list), 0
    for value, headers in events:
        key, partition = _place(address_of(value)[0], partitions)
        buffers[partition].append(_Record(key, value, headers))
        size += len(value) + 100  # and about what a record takes beside its value
        if size > BUFFER_BYTES:
            yield buffers
            buffers, size = defaultdict(list), 0
    yield buffers


@lru_cache(maxsize=2**17)
def _place(tenant: str | None, partitions: int) -> tuple[bytes | None, int]:
    """An event's key, and its partition as Kafka's Java client chooses it."""
    if tenant is None:
        return None, 0
    return tenant.encode(), DefaultPartitioner()(tenant.encode(), range(partitions), ())
