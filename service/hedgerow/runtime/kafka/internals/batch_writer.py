"""Records as Kafka's record batches, with no Python for each record.

aiokafka's builder takes a call for each, and a slow checksum: 7% of a worker's time. Here msgspec flattens all
the records in one call, and a kernel turns its lengths into Kafka's.
"""

from collections.abc import Iterator, Sequence

import google_crc32c
import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import inner, kernel, move, routine, span
from hedgerow.runtime.kafka.internals.batch_format import CHECKED_FROM, HEADER, LENGTH_FROM, TRANSACTIONAL, Header
from hedgerow.runtime.kafka.internals.records import BATCH_BYTES, Record

Bytes = NDArray[np.uint8]
_MOST_GROWTH = HEADER.size + 16  # of a record over its MessagePack, even if it has a batch to itself
_NIL, _FIXED_TEXT, _ONE_BYTE, _TWO_BYTES = 0xC0, 0xA0, (0xC4, 0xD9), (0xC5, 0xDA, 0xDC)  # MessagePack's tags


def write_batches(
    records: Sequence[Record], time: int, producer: int, epoch: int, sequence: int
) -> Iterator[tuple[memoryview, int]]:
    """Transactional batches that hold `records`, each with its number of records. A large record goes alone."""
    flat = np.frombuffer(msgspec.msgpack.encode(records), np.uint8)
    room, at, done = np.empty(len(flat) + _MOST_GROWTH * len(records), np.uint8), 0, 0
    while done < len(records):
        at, size, count = _fill(flat, at, room, HEADER.size)
        batch, room, first = room[:size].data, room[size:], (sequence + done) % 2**31
        header = Header(
            0, size - LENGTH_FROM, -1, 2, 0, TRANSACTIONAL, count - 1, time, time, producer, epoch, first, count
        )
        HEADER.pack_into(batch, 0, *header)
        batch[CHECKED_FROM - 4 : CHECKED_FROM] = google_crc32c.value(batch[CHECKED_FROM:]).to_bytes(4)
        done += count
        yield batch, count


def load_kernel() -> None:
    """Later it would wait for any learner that is being compiled."""
    next(write_batches([(None, None)], 0, 0, 0, 0))


@kernel
def _fill(flat: Bytes, at: int, batch: Bytes, size: int) -> tuple[int, int, int]:
    """Add records from `at` to a batch of `size` bytes, until it is full. Returns both anew, and a count."""
    at, count = at or _item(flat, 0)[0], 0
    while at < len(flat):
        length = _record(flat, at, count, batch[:0], 0)[1]
        if count and _number(length, batch[:0], size) + length > BATCH_BYTES:
            break
        at, size = _record(flat, at, count, batch, _number(length, batch, size))
        count += 1
    return at, size, count


@routine
def _record(flat: Bytes, at: int, index: int, out: Bytes, size: int) -> tuple[int, int]:
    """Like the next two, it writes at `size` and returns where that ends. It only measures if `out` is empty."""
    at, members = _item(flat, at)
    for number in (0, 0, index):  # the attributes, and the differences in time and offset
        size = _number(number, out, size)
    for _ in range(2):  # the key and the value
        at, size = _field(flat, at, out, size)
    size = _number(members - 2, out, size)
    for _ in range(members - 2):
        at, size = _field(flat, _item(flat, at)[0], out, size)
        at, size = _field(flat, at, out, size)
    return at, size


@routine
def _field(flat: Bytes, at: int, out: Bytes, size: int) -> tuple[int, int]:
    at, length = _item(flat, at)
    size, length = _number(length, out, size), max(length, 0)
    if len(out):
        move(span(flat, at, length), span(out, size, length))
    return at + length, size + length


@inner
def _number(number: int, out: Bytes, size: int) -> int:
    """As a zigzag varint."""
    rest = (number << 1) ^ (number >> 63)
    while True:
        if len(out):
            out[size] = rest & 0x7F | (rest > 0x7F) << 7
        size, rest = size + 1, rest >> 7
        if not rest:
            return size


@inner
def _item(flat: Bytes, at: int) -> tuple[int, int]:
    """Where the content of an array, of text or of bytes starts, and its length, which is -1 for None."""
    tag = flat[at]
    if tag <= _NIL:
        return at + 1, -1 if tag == _NIL else tag & (31 if tag >= _FIXED_TEXT else 15)
    length, width = 0, 1 if tag in _ONE_BYTE else 2 if tag in _TWO_BYTES else 4
    for place in range(width):
        length = length << 8 | flat[at + 1 + place]
    return at + 1 + width, length
