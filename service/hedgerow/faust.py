"""Hedgerow's topics for a Faust app of your own: ask, label, and read the committed results as typed events."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer
from faust.exceptions import ValueDecodeError
from faust.transport.drivers import aiokafka as driver
from pydantic import BaseModel, ValidationError

from hedgerow.client.writing import AnyEvent, EventWriter, repeatable
from hedgerow.errors import HedgerowError
from hedgerow.events.base import explain
from hedgerow.events.decoding import address_of
from hedgerow.events.inputs import TOPICS, Accesses, Control, Kind, Label, Question
from hedgerow.events.outputs import Prediction, Regret, Rejection
from hedgerow.events.paging import PolicyRecord
from hedgerow.runtime.kafka.credentials import faust_credentials
from hedgerow.runtime.kafka.internals.cluster import Cluster
from hedgerow.runtime.kafka.internals.errors import RETRIABLE
from hedgerow.runtime.kafka.settings import KafkaSettings

__all__ = [
    "Accesses",
    "Control",
    "KafkaSettings",
    "Kind",
    "Label",
    "PolicyRecord",
    "Prediction",
    "Question",
    "Regret",
    "Rejection",
    "Topics",
    "credentials",
]

log = logging.getLogger(__name__)


def credentials(settings: KafkaSettings) -> Any:
    """The ``broker_credentials`` of an app that logs in as these settings say, with tokens that are renewed."""
    return faust_credentials(settings.connection())


class Topics(EventWriter):
    """One service's topics, as topics of ``app``. Make it before the app starts.

    ``ask``, ``label`` and the other writers return once the broker has the event. So an agent that awaits them never
    acknowledges its own input first.

    The whole app reads only committed records from here on. By default Faust also reads those of aborted transactions,
    and would see two predictions for a question whose worker crashed.
    """

    def __init__(self, app: faust.App, prefix: str = "hedgerow") -> None:
        _read_committed(app)

        def topic(stream: str, model: type[BaseModel], kind: Kind | None = None) -> faust.Topic:
            # Faust calls `declare` of an internal topic before it subscribes.
            return _Topic(app, topics=[f"{prefix}.{stream}"], schema=_Schema(model, kind), internal=True)

        self.control = topic("control", Control, Kind.CONTROL)
        self.questions = topic("questions", Question, Kind.QUESTION)
        self.labels = topic("labels", Label, Kind.LABEL)
        self.accesses = topic("accesses", Accesses, Kind.ACCESSES)
        self.predictions = topic("predictions", Prediction)
        self.regret = topic("regret", Regret)
        self.policies = topic("policies", PolicyRecord)
        self.rejected = topic("rejected", Rejection)

    async def send(self, kind: int, events: Iterable[AnyEvent]) -> None:
        topic = getattr(self, TOPICS[kind])
        await asyncio.gather(*[await topic.send(value=event, force=True) for event in events])


class _Schema(faust.Schema):
    """Keys are tenants' names. Values are events, or None where a tenant was deleted."""

    def __init__(self, model: type[BaseModel], kind: Kind | None) -> None:
        super().__init__(key_serializer="raw", value_serializer="raw", allow_empty=True)
        self.model, self.kind, self.exists = model, kind, False

    def loads_key(self, app: Any, message: Any, **_: Any) -> str | None:
        return None if message.key is None else message.key.decode(errors="replace")

    def loads_value(self, app: Any, message: Any, **_: Any) -> BaseModel:
        try:
            return self.model.model_validate_json(message.value)
        except ValidationError as error:
            raise ValueDecodeError(f"not a {self.model.__name__}: {explain(error)}") from None


class _Topic(faust.Topic):
    def as_future_message(self, key: Any = None, value: Any = None, *arguments: Any, **options: Any) -> Any:
        """Every way of sending passes here. The key is always the tenant, which decides the event's shard."""
        if self.schema.kind is None:
            raise HedgerowError(f"only Hedgerow's workers write to {self.get_topic_name()}")
        value = repeatable(self.schema.kind, value)
        tenant = address_of(value)[0]
        return super().as_future_message(tenant and tenant.encode(), value, *arguments, **options)

    async def publish_message(self, message: Any, wait: bool = False) -> Any:
        if not self.schema.exists:
            await self.maybe_declare()
        return await super().publish_message(message, wait)

    async def declare(self) -> None:
        """Wait for a worker to create the topic. A broker that did so on request would give it one partition."""
        if self.schema.exists:
            return
        conf, name = self.app.conf, self.get_topic_name()
        brokers = driver.server_list(conf.broker_consumer, driver.Transport.default_port)
        security = driver.credentials_to_aiokafka_auth(conf.broker_credentials, conf.ssl_context)
        cluster = Cluster(",".join(brokers), security, [name])
        with closing(cluster.connections):
            await cluster.connect(conf.broker_request_timeout)
            while cluster.missing:
                log.warning("waiting for the topic %s: start `hedgerow serve --broker`, or check the prefix", name)
                await asyncio.sleep(3)
                with suppress(*RETRIABLE):
                    await cluster.refresh()
        self.schema.exists = True


class _CommittedThread(driver.AIOKafkaConsumerThread):
    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> AIOKafkaConsumer:
        consumer = super()._create_consumer(loop)
        consumer._isolation_level = "read_committed"  # Faust has no setting for this but `exactly_once`.
        return consumer


class _CommittedConsumer(driver.Consumer):
    def _new_consumer_thread(self) -> _CommittedThread:
        return _CommittedThread(self, loop=self.loop, beacon=self.beacon)


def _read_committed(app: faust.App) -> None:
    if not isinstance(app.transport, driver.Transport):
        raise HedgerowError("hedgerow.faust needs Faust's default driver: give the app a broker like kafka://HOST:PORT")
    if app.transport.Consumer is not _CommittedConsumer and app._consumer is not None:
        raise HedgerowError("make Topics(app) before the app starts, or it would read aborted transactions")
    app.transport.Consumer = _CommittedConsumer
