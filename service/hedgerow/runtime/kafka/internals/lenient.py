"""A slow reader for the record batches that aiokafka's compiled one refuses, because a header's name is not UTF-8."""

from io import BytesIO
from typing import Any, NamedTuple

from aiokafka import codec

_DECOMPRESS = {0: bytes, 1: codec.gzip_decode, 2: codec.snappy_decode, 3: codec.lz4_decode, 4: codec.zstd_decode}


class _Record(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


def parse_records(batch: Any, packed: bytes) -> list[_Record]:
    """`packed` is what follows the batch's own header."""
    data, records = BytesIO(_DECOMPRESS[batch.compression_type](packed)), []
    while data.read(1):
        data.seek(-1, 1)
        record = BytesIO(_bytes(data) or b"")
        record.read(1)  # attributes
        timestamp, offset = batch.first_timestamp + _number(record), batch.base_offset + _number(record)
        key, value = _bytes(record), _bytes(record)
        headers = [((_bytes(record) or b"").decode(errors="replace"), _bytes(record)) for _ in range(_number(record))]
        records.append(_Record(offset, timestamp, key, value, headers))
    return records


def _number(data: BytesIO) -> int:
    """A zigzag varint.

    >>> [_number(BytesIO(it)) for it in (b"\\x01", b"\\x02", b"\\xd8\\x04")]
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
    return None if (length := _number(data)) < 0 else data.read(length)
