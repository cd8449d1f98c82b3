"""How a topic's latest records would be read. It joins no group and writes nothing."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from heapq import nlargest
from typing import Any, NamedTuple

import msgspec
from aiokafka.structs import TopicPartition

from hedgerow.errors import HedgerowError, InputError
from hedgerow.events.config import Limits
from hedgerow.events.decoding import decode
from hedgerow.events.inputs import Kind
from hedgerow.events.parsed import as_json
from hedgerow.runtime.kafka.foreign.reader import PlaceReader, Records, TopicReader
from hedgerow.runtime.kafka.foreign.settings import Place
from hedgerow.runtime.kafka.formats.registry import FRAME_BYTES, Registry, is_frame
from hedgerow.runtime.kafka.internals.cluster import Cluster
from hedgerow.runtime.kafka.internals.errors import RETRIABLE, describe
from hedgerow.runtime.kafka.internals.records import Chunk
from hedgerow.runtime.kafka.settings import KafkaSettings

_FURTHEST = 1_000_000  # Offsets from a partition's end, past which no record is looked for.
_KEY, _VALUE = Place("key", ()), Place("value", ())
_encode = msgspec.json.Encoder(decimal_format="number").encode


class _Record(NamedTuple):
    time: int
    partition: int
    offset: int
    key: bytes
    value: bytes | None
    headers: dict[str, bytes]


async def preview(
    brokers: str, settings: KafkaSettings, limits: Limits, topics: Sequence[str], count: int
) -> dict[str, list[dict[str, Any]]]:
    """For each topic, its last `count` committed records by time, each with what would become of it."""
    cluster = Cluster(brokers, settings.connection(), list(topics))
    registry = Registry(settings.registry) if settings.registry else None
    inputs, shown = settings.inputs_by_topic(), {}
    try:
        await cluster.connect(settings.connect_timeout)
        if cluster.missing:
            raise HedgerowError(f"there is no topic {', '.join(sorted(cluster.missing))}")
        for topic in topics:
            reader = TopicReader(inputs[topic], registry) if topic in inputs else None
            headers = [*settings.headers, *(reader.places.headers if reader else ())]
            partitions = (TopicPartition(topic, number) for number in cluster.topics[topic].leaders)
            latest = [record for it in partitions for record in await _latest(cluster, it, count, headers)]
            key_format = reader.settings.key_format if reader else None
            shown[topic] = [
                {"topic": topic, **await _contents(it, registry, key_format), **await _outcome(it, reader, limits)}
                for it in reversed(nlargest(count, latest))
            ]
    except RETRIABLE as error:
        raise HedgerowError(f"cannot read from Kafka at {brokers}: {describe(error)}") from None
    finally:
        cluster.connections.close()
        await asyncio.sleep(0)
    return shown


async def _latest(cluster: Cluster, partition: TopicPartition, count: int, headers: list[str]) -> list[_Record]:
    """Compaction and transactions leave offsets without a record, so it looks further back until it has enough."""
    offsets, back = await cluster.log_range(partition), count
    while True:
        records, offset = list[_Record](), max(offsets.start, offsets.stop - back)
        while offset < offsets.stop:
            chunk = (await cluster.fetch({partition: offset}, 0, [partition.topic], headers))[partition]
            if chunk is None or chunk.end == offset:
                break
            for time, at, key, value in zip(chunk.times, chunk.offsets, chunk.keys, chunk.values, strict=True):
                theirs = {name: chunk.headers[name][at] for name in headers if at in chunk.headers[name]}
                records.append(_Record(time, partition.partition, at, key, value, theirs))
            offset, records = chunk.end, records[-count:]
        if len(records) >= count or back >= min(len(offsets), _FURTHEST):
            return records
        back *= 8


async def _contents(record: _Record, registry: Registry | None, key_format: str | None) -> dict[str, Any]:
    """The record's key and value, as far as they can be decoded, whatever format the settings expect."""
    format = None if is_frame((record.value or b"")[:FRAME_BYTES]) else "json"
    whole = PlaceReader([_KEY, _VALUE], registry, format, key_format)
    found: dict[str, Any] = {"partition": record.partition, "offset": record.offset, "key": None, "value": None}
    found["headers"] = {name: value.decode(errors="replace") for name, value in record.headers.items()}
    cells = await whole.read(Records([record.offset], [record.key], [record.value or b""], {}))
    for place in (_KEY, _VALUE):
        with suppress(TypeError, ValueError):  # It is absent, or an error.
            found[place.part] = msgspec.Raw(_encode(cells[place][0]))
    if record.value is not None and isinstance(error := cells[_VALUE][0], InputError):
        found["undecoded"] = str(error)
    return found


async def _outcome(record: _Record, reader: TopicReader | None, limits: Limits) -> dict[str, Any]:
    if reader is None:
        return {"outcome": "skipped", "detail": "no table of [[kafka.inputs]] names this topic"}
    offset = record.offset
    headers = {name: {offset: record.headers.get(name, b"")} for name in reader.places.headers}
    chunk = Chunk(offset, offset + 1, offsets=[offset], times=[0], keys=[record.key], values=[record.value])
    chunk.headers |= headers
    await reader.translate(chunk)
    if not chunk.kinds:
        return {"outcome": "skipped", "detail": "it is a tombstone" if record.value is None else "it passes no filter"}
    kind, event = chunk.kinds[0], as_json(chunk.events[0])
    try:
        decode(kind, event, limits)
    except InputError as error:
        return {"outcome": "rejected", "reason": error.reason, "detail": str(error)}
    return {"outcome": Kind(kind).name.lower(), "event": msgspec.Raw(event or b"")}
