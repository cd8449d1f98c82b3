"""One of Kafka's record batches, unpacked in bounded memory whatever it holds.

aiokafka's compiled reader does the usual work. It unpacks without limit, builds every header, and insists on UTF-8 in a
header's name, which brokers do not. So batches are unpacked here, and odd ones go through a slower reader.
"""

import struct
from collections.abc import Container, Iterator
from io import BytesIO
from typing import Any, NamedTuple

import cramjam
import google_crc32c
import numpy as np
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatch

from hedgerow.events.batches import UNPACKED_BYTES

HEADER = struct.Struct(">qiibIhiqqqhii")
LENGTH_FROM = 12  # A batch's length counts the bytes after this many.
CHECKED_FROM = 21  # And its checksum covers those after this many.
_CODEC, _APPEND_TIME, TRANSACTIONAL, _CONTROL = 7, 8, 16, 32  # in the attributes
_SNAPPY, _XERIAL = 2, b"\x82SNAPPY\0"
_CODECS: dict[int, Any] = {1: cramjam.gzip, 3: cramjam.lz4, 4: cramjam.zstd}
_MOST_RECORDS = 1_000_000
_MOST_HEADERS = 1000  # The slower reader ignores the headers of a record that has more.
_QUICK_BYTES = 2 << 20  # A larger batch could hold millions of headers.


class Header(NamedTuple):
    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    first_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    record_count: int

    @property
    def next_offset(self) -> int:
        return self.base_offset + self.last_offset_delta + 1

    @property
    def has_append_time(self) -> bool:
        return bool(self.attributes & _APPEND_TIME)

    @property
    def is_transactional(self) -> bool:
        return bool(self.attributes & TRANSACTIONAL)

    @property
    def is_control(self) -> bool:
        return bool(self.attributes & _CONTROL)


class _Record(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


def split_batches(data: bytes) -> Iterator[tuple[Header, bytes]]:
    """The whole batches in a fetch, which may cut its last one short."""
    start = 0
    while start + HEADER.size <= len(data):
        header = Header._make(HEADER.unpack_from(data, start))
        end = start + LENGTH_FROM + header.length
        if header.magic != 2 or end < start + HEADER.size:
            raise CorruptRecordException(
                f"the batch at offset {header.base_offset} is damaged, or from before Kafka 0.11"
            )
        if end > len(data):
            return
        batch, start = data[start:end], end
        if google_crc32c.value(memoryview(batch)[CHECKED_FROM:]) != header.crc:  # aiokafka's takes 14 times as long.
            raise CorruptRecordException(f"the batch at offset {header.base_offset} fails its checksum")
        yield header, batch


def unpack(header: Header, batch: bytes, names: Container[str]) -> tuple[list[Any], int]:
    """A batch's records with at least the headers of these names, and their size in bytes.

    One that is too large or ill-formed raises any kind of error.
    """
    if not 0 <= header.record_count <= min(header.last_offset_delta + 1, _MOST_RECORDS):
        raise ValueError("too many records")
    plain = memoryview(batch)[HEADER.size :]
    if codec := header.attributes & _CODEC:
        plain = _decompress(codec, plain)
    if len(plain) <= _QUICK_BYTES:
        if codec:
            length = HEADER.size - LENGTH_FROM + len(plain)
            batch = HEADER.pack(*header._replace(length=length, attributes=header.attributes - codec)) + plain
        try:
            return list(DefaultRecordBatch(batch)), len(plain)
        except UnicodeDecodeError:
            pass
    data = BytesIO(plain)
    records = [_parse_record(header, BytesIO(_bytes(data) or b""), names) for _ in range(header.record_count)]
    return records, len(plain)


def _decompress(codec: int, packed: memoryview) -> memoryview:
    room = np.empty(UNPACKED_BYTES, np.uint8)  # The system lends memory only for the part that is written.
    if codec != _SNAPPY:
        return room.data[: _CODECS[codec].decompress_into(packed, room)]
    size = 0
    for block in _snappy_blocks(packed):
        size += cramjam.snappy.decompress_raw_into(block, room.data[size:])
    return room.data[:size]


def _snappy_blocks(packed: memoryview) -> Iterator[memoryview]:
    """Java's clients write a header of 16 bytes and then blocks, each after its length. Others write one bare block."""
    if packed[: len(_XERIAL)] != _XERIAL:
        yield packed
        return
    start = 16
    while start < len(packed):
        end = start + 4 + int.from_bytes(packed[start : start + 4])
        yield packed[start + 4 : end]
        start = end


def _parse_record(header: Header, data: BytesIO, wanted: Container[str]) -> _Record:
    data.read(1)  # attributes
    timestamp, offset = header.first_timestamp + _number(data), header.base_offset + _number(data)
    key, value, count = _bytes(data), _bytes(data), _number(data)
    names = range(count if count <= _MOST_HEADERS else 0)
    headers = [((_bytes(data) or b"").decode(errors="replace"), _bytes(data)) for _ in names]
    ours = [(name, text) for name, text in headers if name in wanted]
    return _Record(offset, timestamp if 0 < timestamp < 2**62 else 0, key, value, ours)


def _number(data: BytesIO) -> int:
    """A zigzag varint.

    >>> [_number(BytesIO(bytes(it))) for it in ([1], [2], [216, 4])]
    [-1, 1, 300]
    """
    value = 0
    for shift in range(0, 70, 7):
        [byte] = data.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (value >> 1) ^ -(value & 1)
    raise ValueError("a number is too long")


def _bytes(data: BytesIO) -> bytes | None:
    if (length := _number(data)) < 0:
        return None
    if len(found := data.read(length)) < length:
        raise ValueError("a length runs past the end")
    return found
