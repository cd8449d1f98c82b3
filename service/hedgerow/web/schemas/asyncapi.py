"""The Kafka topics as AsyncAPI."""

from typing import Any

from pydantic import BaseModel

from hedgerow.events.inputs import MODELS, TOPICS
from hedgerow.events.outputs import Prediction, Regret, Rejection
from hedgerow.events.paging import PolicyRecord
from hedgerow.runtime.kafka.settings import KafkaSettings
from hedgerow.web.schemas.models import Document, components, reference

INPUTS: dict[str, type[BaseModel]] = {TOPICS[kind]: model for kind, model in MODELS.items()}
STREAMS: dict[str, type[BaseModel]] = {
    **INPUTS,
    "predictions": Prediction,
    "regret": Regret,
    "policies": PolicyRecord,
    "rejected": Rejection,
}
_COMPACTED = ("regret", "policies")


def document() -> Document:
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Hedgerow",
            "version": "1",
            "description": "One JSON event a record, keyed by tenant. Read the outputs with read_committed.",
        },
        "defaultContentType": "application/json",
        "servers": {"local": {"host": "127.0.0.1:9092", "protocol": "kafka"}},
        "channels": {stream: _channel(stream, model) for stream, model in STREAMS.items()},
        "operations": {
            stream: {"action": "receive" if stream in INPUTS else "send", "channel": {"$ref": f"#/channels/{stream}"}}
            for stream in STREAMS
        },
        "components": {"schemas": _without_discriminators(components(STREAMS.values()))},
    }


def _channel(stream: str, model: type[BaseModel]) -> Document:
    compacted = stream in _COMPACTED
    summary = (model.__doc__ or "").splitlines()[0]
    key = {"type": "string", "description": "The tenant."}
    return {
        "address": f"{{prefix}}.{stream}",
        "description": summary + (" A tombstone says that the tenant was deleted." if compacted else ""),
        "parameters": {"prefix": {"default": KafkaSettings.model_fields["prefix"].default}},
        "messages": {model.__name__: {"payload": reference(model), "bindings": {"kafka": {"key": key}}}},
        "bindings": {"kafka": {"topicConfiguration": {"cleanup.policy": ["compact" if compacted else "delete"]}}},
    }


def _without_discriminators(schema: Any) -> Any:
    """Pydantic writes them in OpenAPI's form, which AsyncAPI forbids. The members' constants say the same."""
    if isinstance(schema, dict):
        return {name: _without_discriminators(part) for name, part in schema.items() if name != "discriminator"}
    return list(map(_without_discriminators, schema)) if isinstance(schema, list) else schema
