"""Traces in files, compressed or not, read a block at a time."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from hedgerow.errors import InputError
from hedgerow.paging.traces import binary, tables, text
from hedgerow.paging.traces.blocks import Block, Reading, finished
from hedgerow.tables.files import read_start

__all__ = ["Block", "Reading", "read_trace"]

_BY_SUFFIX = {"csv": "csv", "tsv": "csv", "parquet": "csv", "lis": "lis", "oraclegeneral": "oracle-general"}
_BY_SUFFIX |= {"vscsi": "vscsi", "vscsitrace": "vscsi"}


def read_trace(path: Path, reading: Reading = Reading()) -> Iterator[Block]:  # noqa: B008
    """Blocks of accesses. They have sizes if ``reading.sized``, or else only to mark deletions."""
    requests, reading = 0, reading._replace(note=cache(reading.note))  # Each thing is said once.
    for block in finished(path, _blocks(path, reading), reading):
        requests += len(block.ids) if block.sizes is None else int((block.sizes > 0).sum())
        yield block
    if not requests:
        raise InputError(f"{path} holds no accesses")


def _blocks(path: Path, reading: Reading) -> Iterator[Block]:
    suffixes = reversed(path.name.lower().split(".")[1:])
    format = reading.format or next((_BY_SUFFIX[suffix] for suffix in suffixes if suffix in _BY_SUFFIX), "lines")
    has_columns = bool(reading.chosen)
    if has_columns and format not in ("lines", "csv"):
        raise InputError(f"{path} is read as {format}, which has no columns to choose from")
    if format in binary.FORMATS:
        return binary.records(path, format, reading)
    start = read_start(path, 4096)
    if b"\0" in start and not start.startswith(b"PAR1"):
        raise InputError(text.not_text(path))
    if format == "lis":
        return text.runs(path, reading)
    if format == "csv" or (has_columns and not reading.format and not text.is_spaced(path)):
        return tables.delimited(path, reading)
    return tables.spaced(path, reading) if has_columns else text.lines(path, reading)
