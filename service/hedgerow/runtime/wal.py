"""The files of RocksDB's write-ahead log: blocks of records, in which zeros mean that nothing is written yet."""

import os
import struct
from contextlib import suppress
from pathlib import Path

PADDING, SMALL_WRITE = 2**20, 2**16  # bytes
_BLOCK, _HEADER, _RECYCLED_TYPES = 32768, struct.Struct("<4xHB"), {5, 6, 7, 8, 11}


class Padding:
    """Keeps zeros ahead of the log's last record, while writes are small.

    A write that makes a file longer must sync the file system's own records too, which takes twice as long or more.
    RocksDB writes on from where it stopped, and so over the zeros. Its own remedy is to recycle logs, but those would
    keep the bytes of deleted tenants.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._used = folder, 0

    def make_room(self, size: int) -> None:
        """Call it before a write, while no other is under way."""
        if size <= SMALL_WRITE:
            self._used += size
        if self._used >= PADDING:
            with suppress(OSError):  # If the disk is full, the write says so.
                newest = max(self._folder.glob("*.log"), key=lambda log: int(log.stem))
                with newest.open("r+b") as log:
                    log.seek(0, os.SEEK_END)
                    log.write(bytes(self._used))
            self._used = 0


def false_header(log: Path) -> int | None:
    """The offset of a record header whose type marks a recycled log, which ours never are.

    RocksDB 9.8 loops for ever on one, and a single flipped bit can make one.
    """
    data = log.read_bytes()
    for block in range(0, len(data), _BLOCK):
        offset, end = block, min(block + _BLOCK, len(data))
        while offset + _HEADER.size <= end:
            length, kind = _HEADER.unpack_from(data, offset)
            if kind in _RECYCLED_TYPES:
                return offset
            if not kind:  # RocksDB reads no more of the block.
                break
            offset += _HEADER.size + length
    return None
