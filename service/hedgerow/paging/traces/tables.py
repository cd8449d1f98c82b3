"""Traces with columns: a key, which may span several, and perhaps a size and an operation."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.events.paging import LARGEST_SIZE
from hedgerow.jit import Ints
from hedgerow.paging.traces import text
from hedgerow.paging.traces.blocks import SECTOR, SIZES_IGNORED, Block, Reading, combined, cut
from hedgerow.tables import Chunk, Table, open_table
from hedgerow.tables.numbers import is_number

_ID_NAMES = ("page", "page_id", "id", "key", "obj_id", "object_id", "block", "lba", "lbn")
_SECTOR_NAMES = ("lba", "lbn", "sector", "block")
_SIZE_NAMES = ("size", "obj_size", "object_size", "bytes", "length")
_DEVICE_NAMES = ("disk", "disknumber", "disk_number", "device", "device_id", "volume", "hostname", "asu", "lun")
_OPERATION_NAMES = ("op", "operation", "command")
_DELETIONS = ("delete", "del", "remove", "unlink", "invalidate", "purge")
_ROUNDED = re.compile(r"[0-9](?:[.,][0-9]+)?E\+[0-9]+").fullmatch


class _Places(NamedTuple):
    key: list[int]
    size: int | None
    operation: int | None


def delimited(path: Path, reading: Reading) -> Iterator[Block]:
    """CSV, TSV or Parquet."""
    table, chosen = open_table(path, header=None), reading.chosen
    by_name = bool(chosen) and all(table.find(column) is not None and not column.isdigit() for column in chosen)
    if any(map(is_number, filter(None, table.names))) and not by_name:
        table = open_table(path, header=False)  # A header holds no numbers.
    if len(table.names) == 1 and table.names[0] and not chosen:
        reading.note(f"took {table.names[0][:60]!r} for a header; if it is a page, pass --format lines")
    yield from _blocks(table, _places(table, reading), table.chunks(advance=reading.advance), reading)
    for remark in table.notes:
        reading.note(remark)


def spaced(path: Path, reading: Reading) -> Iterator[Block]:
    """Lines whose cells have spaces between them. The first line is a header if a column is chosen by name."""
    chosen, blocks = reading.chosen, text.words(path, reading)
    rows = next((rows for rows in blocks if rows), [(1, [""])])
    numbers = [text.column_number(column) for column in chosen]
    width = min(max(*numbers, len(rows[0][1])), text.LONGEST_LINE)
    names = [""] * width if all(numbers) else rows.pop(0)[1]
    table = Table(path, None, names)
    places = _places(table, reading)

    def chunk_of(rows: list[tuple[int, list[str]]]) -> Chunk:
        wanted = {place for place in (*places.key, *places[1:]) if place is not None}
        if short := next((line for line, row in rows if len(row) <= max(wanted)), None):
            raise InputError(f"{path}, line {short}: there is no column {max(wanted) + 1}")
        cells = pa.record_batch({str(at): pa.array([row[at] for _, row in rows], pa.string()) for at in wanted})
        return Chunk(path, names, cells, np.array([line for line, _ in rows], np.int64))

    yield from _blocks(table, places, map(chunk_of, chain([rows], blocks)), reading)


def _named(table: Table, names: Sequence[str]) -> list[int]:
    return [place for place in map(table.find, names) if place is not None]


def _place(table: Table, column: str | None, usual: Sequence[str], what: str, option: str) -> int:
    width = len(table.names)
    if column is None:
        places = [0] if width == 1 and option == "--column" else _named(table, usual)
        if len(places) == 1:
            return places[0]
    elif (place := table.find(column)) is not None:
        return place
    elif 1 <= text.column_number(column) <= width:
        return text.column_number(column) - 1
    names = ", ".join(repr(name[:30]) for name in table.names[:20] if name)
    fault = f"does not show which column holds the {what}" if column is None else f"has no column {column[:60]!r}"
    raise InputError(
        f"{table.path} {fault}: pass {option} with a number from 1 to {width}{names and f', or one of {names}'}"
    )


def _places(table: Table, reading: Reading) -> _Places:
    usual, what = (("offset", *_SECTOR_NAMES), "offsets") if reading.page_size else (_ID_NAMES, "pages")
    columns: Sequence[str | None] = reading.columns
    key, size = [_place(table, column, usual, what, "--column") for column in columns or [None]], None
    if reading.sized or reading.page_size:
        size = _place(table, reading.size_column, _SIZE_NAMES, "sizes", "--size-column")
    elif reading.size_column or set(_named(table, _SIZE_NAMES)) - set(key):
        reading.note(SIZES_IGNORED)
    for place in set(_named(table, _DEVICE_NAMES)) - set(key):
        fix = "give it as a further --column if each has its own pages"
        reading.note(f"the column {table.names[place][:60]!r} is not part of the key: {fix}")
    if reading.op_column:
        return _Places(key, size, _place(table, reading.op_column, (), "operations", "--op-column"))
    return _Places(key, size, next(iter(set(_named(table, _OPERATION_NAMES)) - set(key)), None))


def _ids(chunk: Chunk, place: int, reading: Reading) -> Ints:
    distinct, codes = chunk.codes(place)
    for code, cell in enumerate(distinct):
        if not cell or ("E+" in cell and _ROUNDED(cell)):
            fault = f"{cell[:30]} is an id that a spreadsheet has rounded" if cell else "the page id is empty"
            chunk.fault(int(chunk.lines[np.argmax(codes == code)]), f"{chunk.title(place)}: {fault}")
    return text.ids_of(distinct, reading.note)[codes]


def _whole_numbers(chunk: Chunk, place: int, what: str, most: int) -> Ints:
    numbers = chunk.numbers([place])[:, 0]
    if len(bad := np.flatnonzero(~((numbers >= 0) & (numbers <= most) & (numbers == np.floor(numbers))))):
        chunk.fault(int(chunk.lines[bad[0]]), f"{chunk.title(place)}: {what} is a whole number from 0 to {most:,}")
    return numbers.astype(np.int64)


def _deletions(chunk: Chunk, place: int | None) -> Ints:
    """The rows that delete their page."""
    if place is None:
        return np.empty(0, np.int64)
    distinct, codes = chunk.codes(place)
    return np.flatnonzero(np.array([cell.lower() in _DELETIONS for cell in distinct], bool)[codes])


def _offset_unit(table: Table, place: int, reading: Reading) -> int:
    if reading.offset_unit or place not in _named(table, _SECTOR_NAMES):
        return reading.offset_unit or 1
    reading.note(f"took {table.names[place]!r} to count sectors of {SECTOR} bytes; if not, pass --offset-unit")
    return SECTOR


def _blocks(table: Table, places: _Places, chunks: Iterator[Chunk], reading: Reading) -> Iterator[Block]:
    *prefix, last = places.key
    unit, empty, deleted = _offset_unit(table, last, reading) if reading.page_size else 0, 0, 0
    for number, chunk in enumerate(chunks):
        if number == 0:  # A row of units may follow the header.
            chunk = chunk.take(np.arange(text.heading(chunk.texts(last), reading.note), len(chunk)))
        deletions = _deletions(chunk, places.operation)
        ids, sizes = np.zeros(len(chunk), np.int64), np.ones(len(chunk), np.int64)
        for place in prefix if unit else places.key:
            ids = combined(ids, _ids(chunk, place, reading))
        if places.size is not None:  # A deletion needs no size, unless it is of a range.
            rows = np.arange(len(chunk)) if unit else np.delete(np.arange(len(chunk)), deletions)
            sizes[rows] = _whole_numbers(chunk.take(rows), places.size, "a size", LARGEST_SIZE)
        lengths, kept = sizes.copy(), np.flatnonzero(sizes)
        sizes[deletions] = 0
        empty, deleted = empty + len(chunk) - len(kept), deleted + len(deletions)
        if unit:
            offsets = _whole_numbers(chunk, last, "an offset", 2**53 - 1)
            yield from cut(table.path, Block(ids, sizes), offsets, lengths, unit, reading.page_size or 1)
        else:
            yield Block(ids, sizes).take(kept)
    if empty:
        reading.note(f"passed over {empty:,} row(s) of size 0")
    if deleted:
        reading.note(f"took {deleted:,} row(s) for deletions, by their operation")
