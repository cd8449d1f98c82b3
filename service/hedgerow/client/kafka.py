"""The clients of the Kafka topics."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing, suppress
from typing import Any, Self, TypeVar

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError, UnknownTopicOrPartitionError
from pydantic import BaseModel

from hedgerow.client.blocking import Blocking, iterates, waits
from hedgerow.client.producer import Headers, Producer
from hedgerow.client.writing import AnyEvent, EventWriter, repeatable
from hedgerow.errors import HedgerowError
from hedgerow.events.inputs import TOPICS
from hedgerow.events.outputs import Prediction, Regret, Rejection
from hedgerow.events.paging import PolicyRecord
from hedgerow.runtime.backend import UnavailableError
from hedgerow.runtime.kafka.formats.predictions import read_prediction
from hedgerow.runtime.kafka.formats.registry import Registry
from hedgerow.runtime.kafka.internals.cluster import Cluster
from hedgerow.runtime.kafka.internals.errors import RefusedError
from hedgerow.runtime.kafka.internals.records import KIND_HEADER
from hedgerow.runtime.kafka.settings import KafkaSettings

Record = TypeVar("Record", bound=BaseModel)

_CHECK_TIMEOUT = 5.0
_LEAST_IDLE = 0.5  # Seconds. The first fetch takes a moment.


class AsyncKafkaClient(EventWriter):
    """Writes return once the broker has the events. What became of them is on the output topics.

    The producer is idempotent and every event has an id, so a write is safe to repeat. One that the broker has not
    taken within ``patience`` seconds raises ``UnavailableError``. An event that is too large for its topic raises
    ``InputError``, after all the others have been written. The client never creates a topic.

    The readers give committed records from the start of their topic, or with ``new`` from its present end. With
    ``idle`` they end after that many seconds without a record.
    """

    def __init__(self, brokers: str, settings: KafkaSettings | None = None, *, patience: float = 60) -> None:
        self._settings = settings = settings or KafkaSettings()
        self._brokers, self._security = brokers, settings.connection()
        self._connection = {"bootstrap_servers": brokers, "client_id": "hedgerow-client", **self._security}
        self._producer = Producer(self._connection, settings.connect_timeout, patience)
        self._first_use, self._checked = asyncio.Lock(), set[str]()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._producer.close()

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

    async def _produce(self, stream: str, records: Iterable[tuple[bytes, Headers]]) -> None:
        topic = self._topic(stream)
        async with self._explained(topic, "Write"):
            await self._producer.write(topic, records)

    async def _read(
        self, stream: str, model: type[Record], new: bool, idle: float | None
    ) -> AsyncGenerator[Record, None]:
        topic, settings = self._topic(stream), self._settings
        registry = Registry(settings.registry) if settings.registry else None

        async def parse(value: bytes) -> Any:
            return await read_prediction(value, registry) if model is Prediction else model.model_validate_json(value)

        consumer = AIOKafkaConsumer(
            isolation_level="read_committed",
            auto_offset_reset="latest" if new else "earliest",
            **self._connection,
        )
        try:
            async with self._explained(topic, "Read"):
                await consumer.start()
                if topic not in await consumer.topics():
                    raise UnknownTopicOrPartitionError
                consumer.subscribe(pattern=f"^{re.escape(topic)}$")  # Asking for it by name could create it.
                wait = 60 if idle is None else max(idle, _LEAST_IDLE)
                while (batches := await consumer.getmany(timeout_ms=1000 * wait)) or idle is None:
                    for records in batches.values():
                        for record in records:
                            if record.value is not None:
                                yield await parse(record.value)
                await self._check_access(topic)  # The silence may be that of a broker which has gone.
        finally:
            await consumer.stop()

    def _topic(self, stream: str) -> str:
        return self._settings.topic(stream)

    @asynccontextmanager
    async def _explained(self, topic: str, operation: str) -> AsyncIterator[None]:
        async with self._first_use:  # Calls that wait here keep their order.
            if topic not in self._checked:
                await self._check_access(topic)
                self._checked.add(topic)
        try:
            yield
        except TopicAuthorizationFailedError as error:
            what, acl = f"to {operation.lower()} {topic}", f"{operation} on the topic {topic}"
            raise RefusedError(error.message, what, acl) from None
        except (KafkaError, TimeoutError) as error:
            await self._check_access(topic)
            if isinstance(error, UnknownTopicOrPartitionError):
                raise HedgerowError(
                    f"there is no topic {topic}. `hedgerow serve --broker` creates it: start that, or check the prefix."
                ) from None
            raise UnavailableError(
                f"Kafka at {self._brokers} is not answering: {str(error) or 'no reply in time'}"
            ) from None

    async def _check_access(self, topic: str) -> None:
        """Raise whatever keeps a connection of our own from the topic.

        To aiokafka's clients a refused login looks like a broker that is down, and a forbidden topic like none.
        """
        cluster = Cluster(self._brokers, self._security, [topic])
        with closing(cluster.connections), suppress(TimeoutError):
            await asyncio.wait_for(cluster.connect(patience=0), _CHECK_TIMEOUT)


class KafkaClient(Blocking[AsyncKafkaClient]):
    """``AsyncKafkaClient`` for code that is not async."""

    def __init__(self, brokers: str, settings: KafkaSettings | None = None, *, patience: float = 60) -> None:
        super().__init__(lambda: AsyncKafkaClient(brokers, settings, patience=patience))

    ask = waits(AsyncKafkaClient.ask)
    label = waits(AsyncKafkaClient.label)
    access = waits(AsyncKafkaClient.access)
    configure = waits(AsyncKafkaClient.configure)
    restore = waits(AsyncKafkaClient.restore)
    retire = waits(AsyncKafkaClient.retire)
    reset = waits(AsyncKafkaClient.reset)
    delete = waits(AsyncKafkaClient.delete)
    send = waits(AsyncKafkaClient.send)
    send_in_order = waits(AsyncKafkaClient.send_in_order)
    predictions = iterates(AsyncKafkaClient.predictions)
    records = iterates(AsyncKafkaClient.records)
    policies = iterates(AsyncKafkaClient.policies)
    rejections = iterates(AsyncKafkaClient.rejections)
