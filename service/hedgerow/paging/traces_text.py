"""Traces with a line for each access, or for each run of blocks."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from hedgerow.errors import InputError
from hedgerow.jit import Ints
from hedgerow.paging.pages import page_ids
from hedgerow.tables.files import open_bytes, read_start, translated

BLOCK = 2**20  # Characters read at a time, and the most pages given at a time from runs.
LONGEST_LINE = 2**16
LONGEST_RUN = 2**20
SAMPLE_LINES = 100

Advance = Callable[[float], None]
Note = Callable[[str], None]

_decode_integers = msgspec.json.Decoder(list[int]).decode
_is_integer = re.compile(r"-?[0-9]+").fullmatch
_RUN = re.compile(r"^[ \t]*([0-9]{1,18})[ \t]+([0-9]{1,18})(?:[ \t].*)?$", re.MULTILINE)


def _blocks(path: Path, advance: Advance) -> Iterator[tuple[int, str]]:
    """Whole lines, with the number of the first."""
    read_start(path, 8)
    with translated(path):
        stream, file = open_bytes(path)
        with io.TextIOWrapper(stream, "utf-8-sig") as reader:
            line, done = 1, 0
            while block := reader.read(BLOCK):
                block += reader.readline(LONGEST_LINE)
                _check(path, line, block)
                advance(file.tell() - done)
                done = file.tell()
                yield line, block
                line += block.count("\n")


def _check(path: Path, line: int, block: str) -> None:
    if "\0" in block:
        raise InputError(f"{path} is not text. If it is libCacheSim's binary format, pass --format oracle-general")
    if len(block) >= BLOCK and block.isspace():
        raise InputError(f"{path}, line {line}: a megabyte of blank lines", "limit")
    start = 0
    while len(block) - start >= LONGEST_LINE:
        end = block.rfind("\n", start, start + LONGEST_LINE)
        if end < 0:
            line += block.count("\n", 0, start)
            raise InputError(f"{path}, line {line}: a line has {LONGEST_LINE:,} characters or more", "limit")
        start = end + 1


def _integers(block: str) -> Ints | None:
    """The quick way for lines that are all plain integers, which JSON spells as ``page_id`` does."""
    if "," not in block:
        with suppress(msgspec.DecodeError, InputError):
            return page_ids(_decode_integers("[" + block.strip().replace("\n", ",") + "]"))
    return None


def ids_of(cells: Sequence[str]) -> Ints:
    """``page_ids`` of texts that are not empty."""
    ids = _integers("\n".join(cells)) if cells and _is_integer(cells[0]) else None
    return ids if ids is not None and len(ids) == len(cells) else page_ids(cells)


def _filled(block: str) -> list[str]:
    return list(filter(None, map(str.strip, block.split("\n"))))


def heading(cells: Sequence[str], note: Note) -> int:
    """How many of the first cells are a title or a header: words, where all that follow are integers."""
    count = next((place for place, cell in enumerate(cells[:10]) if _is_integer(cell)), 0)
    if not count or not any(cells[:count]) or len(cells) <= 2 * count or not all(map(_is_integer, cells[count:])):
        return 0
    note(f"passed over {count} line(s) of text above the page numbers")
    return count


def lines(path: Path, verbatim: bool, advance: Advance, note: Note) -> Iterator[Ints]:
    """One id a line. Unless ``verbatim``, a heading is passed over and a table is refused."""
    for line, block in _blocks(path, advance):
        ids = _integers(block)
        if ids is None:
            cells = _filled(block)
            if line == 1 and not verbatim:
                _refuse_table(path, cells[:SAMPLE_LINES])
                del cells[: heading(cells, note)]
            ids = ids_of(cells)
        yield ids


def _refuse_table(path: Path, cells: Sequence[str]) -> None:
    if any(sum(separator in cell for cell in cells) > 0.9 * len(cells) for separator in ",;|\t "):
        raise InputError(
            f"{path} seems to have several columns: pass --column to choose one, --format lis for runs of blocks, "
            "or --format lines if each whole line is an id"
        )


def is_spaced(path: Path) -> bool:
    """Whether only spaces separate the columns, as in many published traces."""
    start = read_start(path, 4096)
    return b" " in start.strip() and not start.startswith(b"PAR1") and not set(start) & set(b",;|\t")


def column_number(column: str) -> int:
    """A column's number, or 0 for a name."""
    return int(column) if re.fullmatch("[0-9]{1,9}", column) else 0


def words(path: Path, column: str, advance: Advance, note: Note) -> Iterator[Ints]:
    """One column of lines whose cells have spaces between them."""
    number = column_number(column)
    for first, block in _blocks(path, advance):
        rows = [(line, row) for line, row in enumerate(map(str.split, block.split("\n")), first) if row]
        if not number:
            names = [name.lower() for name in rows.pop(0)[1]] if rows else []
            if column.lower() not in names:
                raise InputError(f"{path} has no column {column[:60]!r}: pass --column with a number from 1")
            number = names.index(column.lower()) + 1
        if short := next((line for line, row in rows if len(row) < number), None):
            raise InputError(f"{path}, line {short}: there is no column {number}")
        cells = [row[number - 1] for _, row in rows]
        yield ids_of(cells[heading(cells, note) if first == 1 else 0 :])


def runs(path: Path, advance: Advance) -> Iterator[Ints]:
    """The ARC traces' format: the first block, the number of blocks, and fields that do not matter."""
    for first, block in _blocks(path, advance):
        found = [(int(start), int(count)) for start, count in _RUN.findall(block)]
        starts, counts = np.array(found, np.int64).reshape(-1, 2).T
        if len(found) != len(_filled(block)) or counts.max(initial=0) > LONGEST_RUN:
            _refuse_run(path, first, block)
        ends = counts.cumsum()
        for at in range(0, int(counts.sum()), BLOCK):
            places = np.arange(at, min(at + BLOCK, ends[-1]))
            run = np.searchsorted(ends, places, "right")
            yield starts[run] + places - (ends - counts)[run]


def _refuse_run(path: Path, first: int, block: str) -> None:
    for line, content in enumerate(block.split("\n"), first):
        match = _RUN.match(content)
        if match and int(match[2]) > LONGEST_RUN:
            raise InputError(f"{path}, line {line}: a run has more than {LONGEST_RUN:,} blocks", "limit")
        if not match and content.strip():
            raise InputError(f"{path}, line {line}: expected a first block and a number of blocks")
