"""Clients of a running service: over HTTP or Kafka, blocking or async. Each is imported when first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hedgerow.client.http import AsyncClient as AsyncClient
    from hedgerow.client.http import Client as Client
    from hedgerow.client.http import ConflictError as ConflictError
    from hedgerow.client.kafka import AsyncKafkaClient as AsyncKafkaClient
    from hedgerow.client.kafka import KafkaClient as KafkaClient

from hedgerow.events.inputs import Kind as Kind
from hedgerow.runtime.backend import UnavailableError as UnavailableError
from hedgerow.runtime.kafka.settings import KafkaSettings as KafkaSettings

_HOMES = dict.fromkeys(("Client", "AsyncClient", "ConflictError"), "http")
_HOMES |= dict.fromkeys(("KafkaClient", "AsyncKafkaClient"), "kafka")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
