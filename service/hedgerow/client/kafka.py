"""The clients of the Kafka topics."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, Self, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError, MessageSizeTooLargeError, UnknownTopicOrPartitionError
from aiokafka.partitioner import DefaultPartitioner
from pydantic import BaseModel

from hedgerow.client.blocking import Blocking, iterates, waits
from hedgerow.client.writing import AnyEvent, Id, event, new_id, repeatable
from hedgerow.errors import HedgerowError, InputError
from hedgerow.events.decoding import address_of
from hedgerow.events.inputs import TOPICS, Kind
from hedgerow.events.outputs import Prediction, Regret, Rejection
from hedgerow.events.paging import PolicyRecord
from hedgerow.events.settings import Snapshot
from hedgerow.runtime.backend import UnavailableError
from hedgerow.runtime.kafka.internals.records import KIND_HEADER
from hedgerow.runtime.kafka.settings import KafkaSettings

Record = TypeVar("Record", bound=BaseModel)

BATCH_BYTES = 500_000
LARGEST_BYTES = 2**26  # The topic's own limit decides.


class AsyncKafkaClient:
    """Writes return once the broker has the events. What became of them is on the output topics.

    The producer is idempotent and every event has an id, so a write is safe to repeat. One that the broker has not
    taken within ``patience`` seconds raises ``UnavailableError``.

    The readers give committed records from the start of their topic, or with ``new`` from its present end. With
    ``idle`` they end after that many seconds without a record.
    """

    def __init__(self, brokers: str, settings: KafkaSettings | None = None, *, patience: float = 60) -> None:
        self._settings = settings = settings or KafkaSettings()
        self._brokers, self._patience = brokers, patience
        self._connection = {"bootstrap_servers": brokers, "client_id": "hedgerow-client", **settings.connection()}
        self._producer: AIOKafkaProducer | None = None
        self._writing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            with suppress(TimeoutError, KafkaError):  # It would wait without end for a broker that is down.
                await asyncio.wait_for(producer.stop(), 2)

    async def ask(
        self,
        tenant: str,
        id: Id,
        advice: Mapping[str, Any] | None = None,
        *,
        features: Mapping[str, float] | None = None,
        instance: str | float | None = None,
    ) -> None:
        """Write a question. Its answer comes in ``predictions``."""
        await self._write(Kind.QUESTION, tenant=tenant, id=id, advice=advice, features=features, instance=instance)

    async def label(
        self,
        tenant: str,
        id: Id,
        label: float | str | None = None,
        *,
        losses: Mapping[str, float] | None = None,
        loss: float | None = None,
    ) -> None:
        await self._write(Kind.LABEL, tenant=tenant, id=id, label=label, losses=losses, loss=loss)

    async def access(self, tenant: str, pages: Iterable[int | str], id: Id | None = None) -> None:
        await self._write(Kind.ACCESSES, tenant=tenant, id=new_id() if id is None else id, pages=pages)

    async def configure(self, tenant: str, /, **settings: Any) -> None:
        await self._write(Kind.CONTROL, tenant=tenant, action="configure", settings=settings)

    async def restore(self, tenant: str, snapshot: Snapshot | Mapping[str, Any]) -> None:
        await self._write(Kind.CONTROL, tenant=tenant, action="import", snapshot=snapshot)

    async def reset(self, tenant: str) -> None:
        await self._write(Kind.CONTROL, tenant=tenant, action="reset")

    async def delete(self, tenant: str) -> None:
        await self._write(Kind.CONTROL, tenant=tenant, action="delete")

    async def send(self, kind: int, events: Iterable[AnyEvent]) -> None:
        """Write any number of events of one ``Kind``. Each tenant's stay in order."""
        await self._produce(TOPICS[kind], ((repeatable(kind, given), []) for given in events))

    async def send_in_order(self, events: Iterable[tuple[int, AnyEvent]]) -> None:
        """``send`` for (kind, event) pairs of several kinds. They share one topic, and a header names each one's."""
        headers = {kind: [(KIND_HEADER, stream.encode())] for kind, stream in TOPICS.items()}
        await self._produce("questions", ((repeatable(kind, given), headers[kind]) for kind, given in events))

    def predictions(self, *, new: bool = False, idle: float | None = None) -> AsyncGenerator[Prediction, None]:
        return self._read("predictions", Prediction, new, idle)

    def records(self, *, new: bool = False, idle: float | None = None) -> AsyncGenerator[Regret, None]:
        """Regret records. A tenant's last is its present one."""
        return self._read("regret", Regret, new, idle)

    def policies(self, *, new: bool = False, idle: float | None = None) -> AsyncGenerator[PolicyRecord, None]:
        return self._read("policies", PolicyRecord, new, idle)

    def rejections(self, *, new: bool = False, idle: float | None = None) -> AsyncGenerator[Rejection, None]:
        return self._read("rejected", Rejection, new, idle)

    async def _write(self, kind: Kind, **fields: Any) -> None:
        await self.send(kind, [event(**fields)])

    async def _produce(self, stream: str, records: Iterable[tuple[bytes, list[tuple[str, bytes]]]]) -> None:
        topic = self._topic(stream)
        with self._explained(topic):
            async with self._writing, asyncio.timeout(self._patience) as limit:
                producer = await self._started()
                count, sent = len(await producer.partitions_for(topic)), []
                batches = [producer.create_batch() for _ in range(count)]
                for value, headers in records:
                    key, partition = _place(address_of(value)[0], count)
                    while batches[partition].append(timestamp=None, key=key, value=value, headers=headers) is None:
                        sent.append(await producer.send_batch(batches[partition], topic, partition=partition))
                        batches[partition] = producer.create_batch()
                        limit.reschedule(asyncio.get_running_loop().time() + self._patience)
                for partition, batch in enumerate(batches):
                    if batch.record_count():
                        sent.append(await producer.send_batch(batch, topic, partition=partition))
            await asyncio.wait_for(asyncio.gather(*sent), self._patience)

    async def _read(
        self, stream: str, model: type[Record], new: bool, idle: float | None
    ) -> AsyncGenerator[Record, None]:
        topic = self._topic(stream)
        consumer = AIOKafkaConsumer(
            isolation_level="read_committed",
            auto_offset_reset="latest" if new else "earliest",
            **self._connection,
        )
        try:
            with self._explained(topic):
                await consumer.start()
                if topic not in await consumer.topics():
                    raise UnknownTopicOrPartitionError
                consumer.subscribe([topic])
                while (batches := await consumer.getmany(timeout_ms=1000 * (idle or 60))) or idle is None:
                    for records in batches.values():
                        for record in records:
                            if record.value is not None:
                                yield model.model_validate_json(record.value)
        finally:
            await consumer.stop()

    async def _started(self) -> AIOKafkaProducer:
        if self._producer is None:
            self._producer = AIOKafkaProducer(
                enable_idempotence=True,
                max_batch_size=BATCH_BYTES,
                max_request_size=LARGEST_BYTES,
                request_timeout_ms=round(1000 * self._settings.connect_timeout),
                **self._connection,
            )
            try:
                await self._producer.start()
            except BaseException:
                await self.close()
                raise
        return self._producer

    def _topic(self, stream: str) -> str:
        return f"{self._settings.prefix}.{stream}"

    @contextmanager
    def _explained(self, topic: str) -> Iterator[None]:
        try:
            yield
        except UnknownTopicOrPartitionError:
            raise HedgerowError(
                f"there is no topic {topic}. `hedgerow serve --broker` creates it: start that, or check the prefix."
            ) from None
        except MessageSizeTooLargeError:
            raise InputError(f"an event is larger than max.message.bytes of {topic}", "limit") from None
        except (KafkaError, TimeoutError) as error:
            raise UnavailableError(
                f"Kafka at {self._brokers} is not answering: {error or 'no reply in time'}"
            ) from None


@lru_cache(maxsize=2**17)
def _place(tenant: str | None, partitions: int) -> tuple[bytes | None, int]:
    """An event's key, and its partition as Kafka's Java client chooses it."""
    if tenant is None:
        return None, 0
    return tenant.encode(), DefaultPartitioner()(tenant.encode(), range(partitions), ())


class KafkaClient(Blocking[AsyncKafkaClient]):
    """``AsyncKafkaClient`` for code that is not async."""

    def __init__(self, brokers: str, settings: KafkaSettings | None = None, *, patience: float = 60) -> None:
        super().__init__(lambda: AsyncKafkaClient(brokers, settings, patience=patience))

    ask = waits(AsyncKafkaClient.ask)
    label = waits(AsyncKafkaClient.label)
    access = waits(AsyncKafkaClient.access)
    configure = waits(AsyncKafkaClient.configure)
    restore = waits(AsyncKafkaClient.restore)
    reset = waits(AsyncKafkaClient.reset)
    delete = waits(AsyncKafkaClient.delete)
    send = waits(AsyncKafkaClient.send)
    send_in_order = waits(AsyncKafkaClient.send_in_order)
    predictions = iterates(AsyncKafkaClient.predictions)
    records = iterates(AsyncKafkaClient.records)
    policies = iterates(AsyncKafkaClient.policies)
    rejections = iterates(AsyncKafkaClient.rejections)
