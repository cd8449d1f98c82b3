"""Traces of fixed-size binary records."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.paging.traces.blocks import SECTOR, Block, Reading, cut
from hedgerow.tables.files import open_bytes, translated

_ORACLE_GENERAL = np.dtype([("seconds", "<u4"), ("id", "<i8"), ("size", "<u4"), ("next_use", "<i8")])
_COMMAND = [("command", "<u2"), ("minor", "u1"), ("version", "u1")]
_REQUEST = [("serial", "<u4"), ("size", "<u4"), ("segments", "<u4")]
_PLACE_AND_TIME = [("id", "<i8"), ("microseconds", "<i8")]
_VSCSI = {
    2: np.dtype([*_COMMAND, *_REQUEST, *_PLACE_AND_TIME, ("latency", "<u8")]),
    1: np.dtype([*_REQUEST, *_COMMAND, *_PLACE_AND_TIME]),
}
_LAYOUTS = {"oracle-general": _ORACLE_GENERAL, "int32-be": np.dtype([("id", ">i4")])}
FORMATS = (*_LAYOUTS, "vscsi")


def _vscsi_layout(path: Path) -> np.dtype[Any]:
    """Each record carries its version, in a place that depends on the version."""
    with open_bytes(path)[0] as stream:
        start = stream.read(4000)
    for version, layout in _VSCSI.items():
        records = np.frombuffer(start, layout, len(start) // layout.itemsize)
        if len(records) and (records["version"] == version).all():
            return layout
    raise _not_in(path, "vscsi")


def _not_in(path: Path, format: str) -> InputError:
    return InputError(f"{path} is not {format.replace('-g', 'G')}. If it is compressed, its name must end as in .zst")


def _chunks(path: Path, format: str, reading: Reading) -> Iterator[Any]:
    with translated(path):
        layout = _LAYOUTS[format] if format in _LAYOUTS else _vscsi_layout(path)
        stream, file = open_bytes(path)
        with stream:
            done = 0
            while chunk := stream.read(layout.itemsize << 17):
                if len(chunk) % layout.itemsize:
                    fault = f"ends inside a {layout.itemsize}-byte record: it is cut short, or is not {format}"
                    raise InputError(f"{path} {fault}")
                reading.advance(file.tell() - done)
                done = file.tell()
                yield np.frombuffer(chunk, layout)


def records(path: Path, format: str, reading: Reading) -> Iterator[Block]:
    """Records of size 0 are passed over, as libCacheSim does."""
    if reading.page_size and format != "vscsi":
        raise InputError(f"{path} is read as {format}, which has no offsets to cut into pages")
    empty = 0
    for chunk in _chunks(path, format, reading):
        if format == "int32-be":
            yield Block(chunk["id"].astype(np.int64))
            continue
        if format == "oracle-general":
            # Text or packed bytes would fill all of a next use, which is a count of requests, or a mark for never.
            later = chunk["next_use"]
            if ((later < -2) | ((later > 2**48) & (later < 2**63 - 1))).any():
                raise _not_in(path, format)
        kept = chunk[chunk["size"] > 0]
        empty += len(chunk) - len(kept)
        times = kept["microseconds"] // 1000 if format == "vscsi" else kept["seconds"].astype(np.int64) * 1000
        ids, sizes = kept["id"].copy(), kept["size"].astype(np.int64)
        if reading.page_size:
            requests = Block(np.zeros_like(ids), sizes, times + 1)
            yield from cut(path, requests, ids, sizes, reading.offset_unit or SECTOR, reading.page_size)
        else:
            yield Block(ids, sizes, times + 1)
    if empty:
        reading.note(f"passed over {empty:,} record(s) of size 0")
