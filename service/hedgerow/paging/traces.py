"""Page traces in files, compressed or not, read a block at a time as arrays of page ids."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from hedgerow.errors import InputError
from hedgerow.jit import Ints
from hedgerow.paging import traces_text as text
from hedgerow.tables import Table, open_table
from hedgerow.tables.files import open_bytes, translated
from hedgerow.tables.numbers import is_number

_BY_SUFFIX = {"csv": "csv", "tsv": "csv", "parquet": "csv", "lis": "lis", "oraclegeneral": "oracle-general"}
_ID_NAMES = ("page", "page_id", "id", "key", "obj_id", "object_id", "block", "lba", "lbn")
_ORACLE_GENERAL = np.dtype([("time", "<u4"), ("id", "<i8"), ("size", "<u4"), ("next_use", "<i8")])
_ROUNDED = re.compile(r"[0-9](?:[.,][0-9]+)?E\+[0-9]+").fullmatch


def read_trace(
    path: Path,
    format: str | None = None,
    column: str | None = None,
    advance: Callable[[float], None] = lambda _: None,
    note: Callable[[str], None] = lambda _: None,
) -> Iterator[Ints]:
    """Blocks of ``page_ids``. ``format`` is lines, csv, lis or oracle-general; by default the file's name tells.

    ``column`` is a name, or a number from 1. ``advance`` is told of bytes read, and ``note`` of lines passed over.
    """
    told = format is not None
    if format is None:
        suffixes = reversed(path.name.lower().split(".")[1:])
        format = next((_BY_SUFFIX[suffix] for suffix in suffixes if suffix in _BY_SUFFIX), "lines")
    if column is not None and format not in ("lines", "csv"):
        raise InputError(f"{path} is read as {format}, which has no columns to choose from")
    if format == "csv" or (column is not None and not told and not text.is_spaced(path)):
        blocks = _table(path, column, advance, note)
    elif format == "lis":
        blocks = text.runs(path, advance)
    elif format == "oracle-general":
        blocks = _oracle_general(path, advance)
    elif column is not None:
        blocks = text.words(path, column, advance, note)
    else:
        blocks = text.lines(path, told, advance, note)
    requests = 0
    for block in blocks:
        requests += len(block)
        yield block
    if not requests:
        raise InputError(f"{path} holds no accesses")


def _oracle_general(path: Path, advance: Callable[[float], None]) -> Iterator[Ints]:
    """libCacheSim's binary format. Every object counts as one page, whatever its size."""
    with translated(path):
        stream, file = open_bytes(path)
        with stream:
            done = 0
            while block := stream.read(_ORACLE_GENERAL.itemsize << 17):
                if len(block) % _ORACLE_GENERAL.itemsize:
                    raise InputError(f"{path} ends inside a 24-byte record: it is cut short, or is not oracleGeneral")
                records = np.frombuffer(block, _ORACLE_GENERAL)
                # Text or packed bytes would fill all of a next use, which is a count of requests, or a mark for never.
                later = records["next_use"]
                if ((later < -2) | ((later > 2**48) & (later < 2**63 - 1))).any():
                    raise InputError(f"{path} is not oracleGeneral. If it is compressed, its name must end as in .zst")
                advance(file.tell() - done)
                done = file.tell()
                yield records["id"].copy()


def _table(
    path: Path, column: str | None, advance: Callable[[float], None], note: Callable[[str], None]
) -> Iterator[Ints]:
    table = open_table(path, header=None)
    if any(map(is_number, filter(None, table.names))) and (
        column is None or table.find(column) is None or column.isdigit()
    ):
        table = open_table(path, header=False)  # A header holds no numbers.
    place = _place(table, column)
    if len(table.names) == 1 and table.names[0] and column is None:
        note(f"took {table.names[0][:60]!r} for a header; if it is a page, pass --format lines")
    for number, chunk in enumerate(table.chunks(advance=advance)):
        if number == 0:  # A row of units may follow the header.
            chunk = chunk.take(np.arange(text.heading(chunk.texts(place), note), len(chunk)))
        distinct, codes = chunk.codes(place)
        for code, cell in enumerate(distinct):
            if not cell or ("E+" in cell and _ROUNDED(cell)):
                fault = f"{cell[:30]} is an id that a spreadsheet has rounded" if cell else "the page id is empty"
                chunk.fault(int(chunk.lines[np.argmax(codes == code)]), f"{chunk.title(place)}: {fault}")
        yield text.ids_of(distinct)[codes]
    for remark in table.notes:
        note(remark)


def _place(table: Table, column: str | None) -> int:
    width = len(table.names)
    if column is None:
        places = [0] if width == 1 else [place for place in map(table.find, _ID_NAMES) if place is not None]
        if len(places) == 1:
            return places[0]
    elif (place := table.find(column)) is not None:
        return place
    elif 1 <= text.column_number(column) <= width:
        return text.column_number(column) - 1
    names = ", ".join(repr(name[:30]) for name in table.names[:20] if name)
    fault = "does not show which column holds the pages" if column is None else f"has no column {column[:60]!r}"
    raise InputError(
        f"{table.path} {fault}: pass --column with a number from 1 to {width}{names and f', or one of {names}'}"
    )
