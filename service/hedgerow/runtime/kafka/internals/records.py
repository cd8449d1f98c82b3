"""A fetched partition as parallel lists."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from hedgerow.events.batches import UNREAD
from hedgerow.events.parsed import Value
from hedgerow.runtime.kafka.internals.batch_format import Header, split_batches, unpack

Record = tuple[bytes | None, bytes | None, *tuple[tuple[str, bytes], ...]]
"""A key, a value, and any headers."""

TOKEN_HEADER = "hedgerow-ticket"  # A worker's reply token: it asks to be told what became of the record.
KIND_HEADER = "hedgerow-kind"  # Names a record's stream, so that one topic can hold several kinds in exact order.
BATCH_BYTES = 1_000_000  # What a topic with Kafka's default limit takes.
_MOST_UNPACKED = 16 << 20  # Compressed batches can hold far more than their size suggests.
_RECORD_BYTES = 100  # What a record costs in memory beside its value.
_headers = attrgetter("headers")
_ABORT = bytes(4)  # The key of the marker that ends an aborted transaction.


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
    """The values of Hedgerow's own headers, and of any others that were asked for, by offset."""
    client_clock: bool = False
    """Whether some of the times are the producer's rather than the broker's."""
    events: list[Value] = field(default_factory=list)
    """In place of `values`, once a foreign topic's records have been mapped."""
    kinds: list[int] = field(default_factory=list)
    """Of those events."""


def read_chunk(
    data: bytes, start: int, aborted: Iterable[tuple[int, int]], *, keys: bool, headers: Iterable[str] = ()
) -> Chunk:
    """Decode a fetched partition. `aborted` lists the producer and first offset of each aborted transaction in it."""
    chunk = Chunk(start, start)
    if not data:
        return chunk
    chunk.headers |= {name: {} for name in headers}
    coming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    for header, batch in split_batches(data):
        while coming and coming[-1][1] <= header.base_offset:
            aborting.add(coming.pop()[0])
        is_aborted = header.is_transactional and header.producer_id in aborting
        if header.is_control:
            if is_aborted and any(record.key == _ABORT for record in _read(chunk, header, batch) or ()):
                aborting.discard(header.producer_id)
        elif not is_aborted and header.next_offset > chunk.end:
            records = _read(chunk, header, batch)
            if records is None or not _add_records(chunk, header, records, keys):
                _add_unread(chunk, header, keys)
        chunk.end = max(chunk.end, header.next_offset)
        if chunk.size >= _MOST_UNPACKED:
            break
    return chunk


def _read(chunk: Chunk, header: Header, batch: bytes) -> list[Any] | None:
    """None if the batch is too large or ill-formed. Its checksum is right, so fetching it again would not help."""
    try:
        records, size = unpack(header, batch, chunk.headers)
    except Exception:
        return None
    chunk.size += size + _RECORD_BYTES * len(records)
    return records


def _add_unread(chunk: Chunk, header: Header, keys: bool) -> None:
    chunk.offsets.append(header.next_offset - 1)
    chunk.times.append(header.max_timestamp)
    chunk.values.append(UNREAD)
    chunk.keys += [b""] * keys
    chunk.client_clock |= not header.has_append_time


def _add_records(chunk: Chunk, header: Header, records: list[Any], keys: bool) -> bool:
    """Adds nothing and returns False if the offsets do not rise within the batch's own."""
    if header.base_offset < chunk.end:
        records = [record for record in records if record.offset >= chunk.end]
    if not records:
        return True
    first, last = records[0].offset, records[-1].offset
    if not header.base_offset <= first <= last < header.next_offset:
        return False
    if last - first + 1 == len(records):
        chunk.offsets += range(first, last + 1)
    elif (offsets := [record.offset for record in records]) == sorted(set(offsets)):  # Compaction leaves gaps.
        chunk.offsets += offsets
    else:
        return False
    chunk.values += [record.value for record in records]
    if keys:
        chunk.keys += [record.key or b"" for record in records]
    if header.has_append_time:
        chunk.times += [header.max_timestamp] * len(records)
    else:
        chunk.times += [record.timestamp or 0 for record in records]
        chunk.client_clock = True
    if any(map(_headers, records)):
        for offset, record in zip(chunk.offsets[-len(records) :], records, strict=True):
            for name, value in record.headers:
                if name in chunk.headers and value:
                    chunk.headers[name][offset] = value
    return True
