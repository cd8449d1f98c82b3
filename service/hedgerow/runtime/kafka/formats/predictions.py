"""Predictions in the schema registry's framing, to and from the JSON that the engine writes."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from hedgerow.errors import HedgerowError, InputError
from hedgerow.events.batches import Keyed
from hedgerow.events.outputs import Prediction
from hedgerow.runtime.kafka.formats import definitions
from hedgerow.runtime.kafka.formats.columns import Selection
from hedgerow.runtime.kafka.formats.registry import FRAME_BYTES, Registry, frame, is_frame, parse

_SCHEMAS = {"avro": definitions.avro, "protobuf": definitions.protobuf, "json-schema": definitions.json_schema}
_FIELDS = frozenset(Prediction.model_fields)
_JSON_TYPES = {float: "number", int: "integer", str: "string", list: "array"}
_FIRST_MESSAGE = b"\0"
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class PredictionWriter:
    """The schema's subject is the topic's name and "-value", where Confluent's serializers look by default."""

    def __init__(self, format: str, topic: str, registry: Registry | None) -> None:
        self._format, self._subject = format, f"{topic}-value"
        self._registry = None if format == "json" else registry
        self._frame = b""
        self._encode: Callable[[bytes], bytes] = bytes
        self._registering = asyncio.Lock()

    async def register(self) -> None:
        """It must precede `write`, and does its work once. Raises `RegistryAway`."""
        async with self._registering:
            if self._registry and not self._frame:
                schema = _SCHEMAS[self._format]("predictions")
                id = await self._registry.register(self._subject, self._format, schema)
                format = await asyncio.to_thread(parse, self._format, schema, {})
                if self._format == "avro":
                    self._encode = lambda value: format.write(_record(value))
                elif self._format == "protobuf":
                    message = format.message_class([0])
                    self._encode = lambda value: _FIRST_MESSAGE + message(**_members(value)).SerializeToString()
                self._frame = frame(id)

    def write(self, predictions: Sequence[Keyed]) -> Sequence[Keyed]:
        if self._registry is None:
            return predictions
        return [(key, self._frame + self._encode(value)) for key, value in predictions]


def _record(value: bytes) -> dict[str, Any]:
    """A prediction with the fields of its Avro schema."""
    record = _decode(value)
    if not record.keys() <= _FIELDS:
        extra = {name: record.pop(name) for name in list(record) if name not in _FIELDS}
        record["extra"] = {name: number for name, number in extra.items() if number is not None}
    if "meta" in record:
        record["meta"] = msgspec.json.encode(record["meta"]).decode()
    if type(record["prediction"]) is int:
        record["prediction"] = float(record["prediction"])
    return record


def _members(value: bytes) -> dict[str, Any]:
    """A prediction with the fields of its Protobuf message."""
    record = _record(value)
    for name in ("prediction", "target_time"):
        if (given := record.pop(name, None)) is not None:
            member = f"{name}_{definitions.SUFFIXES[_JSON_TYPES[type(given)]]}"
            record[member] = {"values": given} if isinstance(given, list) else given
    return record


async def read_prediction(value: bytes, registry: Registry | None) -> Prediction:
    """A record of the predictions topic, in whichever format it was written."""
    if not is_frame(head := value[:FRAME_BYTES]):
        return Prediction.model_validate_json(value)
    if registry is None:
        raise HedgerowError("the predictions are in a schema registry's framing: give the settings a registry")
    type, format = (await registry.schemas([head]))[head]
    [record] = format.read([value[FRAME_BYTES:]], Selection(frozenset([()])))[()]
    if isinstance(record, InputError):
        raise InputError(f"a prediction cannot be read: {record}", record.reason)
    if type != "json-schema":
        record = {name: record[name] for name in _FIELDS if record[name] not in (None, {})} | (record["extra"] or {})
        if "meta" in record:
            record["meta"] = msgspec.json.decode(record["meta"])
        if isinstance(record["prediction"], dict):
            record["prediction"] = record["prediction"]["values"]
    return Prediction.model_validate(record)
