"""Kafka's record batches, read and written whole by aiokafka's compiled codec."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import cramjam
import numpy as np
from aiokafka.errors import CorruptRecordException
from aiokafka.record import MemoryRecords
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from hedgerow.events.batches import UNPACKED_BYTES, UNREAD
from hedgerow.runtime.kafka.internals.lenient import parse_records

Record = tuple[bytes | None, bytes | None, *tuple[tuple[str, bytes], ...]]
"""A key, a value, and any headers."""

TOKEN_HEADER = "hedgerow-ticket"  # A worker's reply token: it asks to be told what became of the record.
KIND_HEADER = "hedgerow-kind"  # Names a record's stream, so that one topic can hold several kinds in exact order.
BATCH_BYTES = 1_000_000  # What a topic with Kafka's default limit takes.
_MOST_UNPACKED = 16 << 20  # Compressed batches can hold far more than their size suggests.
_RECORD_BYTES = 100  # What a record costs in memory beside its value.
_headers = attrgetter("headers")
_LENGTH, _RECORDS = slice(8, 12), 61  # In a batch: the count of the bytes that follow it, and where records start.
_MOST_RECORDS = 1_000_000
_CODECS: dict[int, Any] = {1: cramjam.gzip, 3: cramjam.lz4, 4: cramjam.zstd}  # Snappy gains at most 22 times.


@dataclass(slots=True)
class Chunk:
    """The committed records of one partition from offset `start` up to `end`, as parallel lists."""

    start: int
    end: int
    stable_end: int = 0
    """How far a reader could go when this was fetched: the start of the oldest open transaction."""
    log_end: int = 0
    size: int = 0
    """About how many bytes the records take in memory."""
    offsets: list[int] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    keys: list[bytes] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    headers: dict[str, dict[int, bytes]] = field(default_factory=lambda: {TOKEN_HEADER: {}, KIND_HEADER: {}})
    """The values of Hedgerow's own headers, by offset."""
    client_clock: bool = False
    """Whether some of the times are the producer's rather than the broker's."""


def read_chunk(data: bytes, start: int, aborted: Iterable[tuple[int, int]], *, keys: bool) -> Chunk:
    """Decode a fetched partition. `aborted` lists the producer and first offset of each aborted transaction in it."""
    chunk = Chunk(start, start)
    coming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    batches, rest = MemoryRecords(data), memoryview(data)
    while batches.has_next() and chunk.size < _MOST_UNPACKED:
        batch, size = batches.next_batch(), _LENGTH.stop + int.from_bytes(rest[_LENGTH])
        packed, rest = rest[_RECORDS:size], rest[size:]
        if not batch.validate_crc():
            raise CorruptRecordException(f"the batch after offset {chunk.end} fails its checksum")
        while coming and coming[-1][1] <= batch.base_offset:
            aborting.add(coming.pop()[0])
        if batch.is_control_batch:
            if aborting and any(ControlRecord.parse(record.key) == ABORT_MARKER for record in batch):
                aborting.discard(batch.producer_id)
        elif not (aborting and batch.is_transactional and batch.producer_id in aborting):
            before = len(chunk.values)
            if (records := _records_of(batch, packed)) is None:
                _add_unread(chunk, batch, keys)
            else:
                _add_batch(chunk, batch, records, keys)
            if batch.compression_type:
                size = sum(len(value or b"") + _RECORD_BYTES for value in chunk.values[before:])
            chunk.size += size
        chunk.end = max(chunk.end, batch.next_offset)
    return chunk


def _records_of(batch: Any, packed: memoryview) -> list[Any] | None:
    """None if the batch cannot be read."""
    if not _fits(batch, packed):
        return None
    try:
        return list(batch)
    except UnicodeDecodeError:  # aiokafka insists on UTF-8 in a header's name, and brokers do not.
        return parse_records(batch, bytes(packed))


def _fits(batch: Any, packed: memoryview) -> bool:
    """aiokafka unpacks a batch whole, so one small batch could exhaust the memory of every worker that tried it."""
    if batch.compression_type not in _CODECS:
        return True
    try:
        _CODECS[batch.compression_type].decompress_into(packed, np.empty(UNPACKED_BYTES, np.uint8))
    except cramjam.DecompressionError:
        return False
    return batch.last_offset_delta < _MOST_RECORDS


def _add_unread(chunk: Chunk, batch: Any, keys: bool) -> None:
    chunk.offsets.append(batch.next_offset - 1)
    chunk.times.append(batch.max_timestamp)
    chunk.values.append(UNREAD)
    chunk.keys += [b""] * keys
    chunk.client_clock |= not batch.timestamp_type


def _add_batch(chunk: Chunk, batch: Any, records: list[Any], keys: bool) -> None:
    if batch.base_offset < chunk.start:
        records = [record for record in records if record.offset >= chunk.start]
    if not records:
        return
    span = range(records[0].offset, records[-1].offset + 1)
    chunk.offsets += span if len(span) == len(records) else [record.offset for record in records]
    chunk.values += [record.value for record in records]
    if keys:
        chunk.keys += [record.key or b"" for record in records]
    if batch.timestamp_type:
        chunk.times += [batch.max_timestamp] * len(records)
    else:
        chunk.times += [record.timestamp or 0 for record in records]
        chunk.client_clock = True
    if any(map(_headers, records)):
        for record in records:
            for name, value in record.headers:
                if name in chunk.headers and value:
                    chunk.headers[name][record.offset] = value


def write_batches(
    records: Sequence[Record], time: int, producer: int, epoch: int, sequence: int
) -> Iterator[tuple[bytes, int]]:
    """Transactional batches that hold `records`, each with its number of records."""
    done = 0
    while done < len(records):
        builder = DefaultRecordBatchBuilder(2, 0, True, producer, epoch, (sequence + done) % 2**31, BATCH_BYTES)
        append, count = builder.append, 0
        for key, value, *headers in records[done:] if done else records:
            if append(count, time, key, value, headers) is None:  # Full. The first record always fits.
                break
            count += 1
        done += count
        yield builder.build(), count
