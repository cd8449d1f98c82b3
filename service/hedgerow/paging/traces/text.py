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
from hedgerow.paging.traces.blocks import LONGEST_RUN, SECTOR, Block, Reading, cut, runs_of
from hedgerow.tables.files import open_bytes, read_start, translated

BLOCK = 2**20  # Characters read at a time.
LONGEST_LINE = 2**16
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


def not_text(path: Path) -> str:
    return (
        f"{path} is not text. For a binary trace, pass --format oracle-general (libCacheSim's), vscsi (VMware's) or "
        "int32-be (big-endian 32-bit ids). If it is compressed, its name must end as in .zst"
    )


def _check(path: Path, line: int, block: str) -> None:
    if "\0" in block:
        raise InputError(not_text(path))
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
    """The quick way for lines that are all plain integers, which JSON reads as ``page_id`` does."""
    if "," not in block:
        with suppress(msgspec.DecodeError, InputError):
            return page_ids(_decode_integers("[" + block.strip().replace("\n", ",") + "]"))
    return None


def ids_of(cells: Sequence[str], note: Note) -> Ints:
    """``page_ids`` of texts that are not empty. A few words among numbers may be strays, and get a note."""
    ids = _integers("\n".join(cells)) if cells and _is_integer(cells[0]) else None
    if ids is not None and len(ids) == len(cells):
        return ids
    if 2 * sum(not _is_integer(cell) for cell in cells[:SAMPLE_LINES]) < min(len(cells), SAMPLE_LINES):
        strays = [cell for cell in cells if not _is_integer(cell)]
        if 0 < 4 * len(strays) <= len(cells):
            note(f"{strays[0][:60]!r} is not a number, as most page ids here are; it counts as a page of its own")
    return page_ids(cells)


def _filled(block: str) -> list[str]:
    return list(filter(None, map(str.strip, block.split("\n"))))


def heading(cells: Sequence[str], note: Note) -> int:
    """How many of the first cells are a title or a header: words, where all that follow are integers."""
    count = next((place for place, cell in enumerate(cells[:10]) if _is_integer(cell)), 0)
    if not count or not any(cells[:count]) or len(cells) <= 2 * count or not all(map(_is_integer, cells[count:])):
        return 0
    note(f"passed over {count} line(s) of text above the page numbers")
    return count


def lines(path: Path, reading: Reading) -> Iterator[Block]:
    """One id a line. Unless the format was named, a heading is passed over and a table is refused."""
    for line, block in _blocks(path, reading.advance):
        ids = _integers(block)
        if ids is None:
            cells = _filled(block)
            if line == 1 and not reading.format:
                _refuse_table(path, cells[:SAMPLE_LINES])
                del cells[: heading(cells, reading.note)]
            ids = ids_of(cells, reading.note)
        yield Block(ids)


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


def words(path: Path, reading: Reading) -> Iterator[list[tuple[int, list[str]]]]:
    """Blocks of lines that are not blank, each as its number and its words."""
    for first, block in _blocks(path, reading.advance):
        yield [(line, row) for line, row in enumerate(map(str.split, block.split("\n")), first) if row]


def runs(path: Path, reading: Reading) -> Iterator[Block]:
    """The ARC traces' format: the first block, the number of blocks, and fields that do not matter."""
    unit = reading.offset_unit or SECTOR
    for first, block in _blocks(path, reading.advance):
        found = [(int(start), int(count)) for start, count in _RUN.findall(block)]
        starts, counts = np.array(found, np.int64).reshape(-1, 2).T
        if len(found) != len(_filled(block)) or counts.max(initial=0) > LONGEST_RUN:
            _refuse_run(path, first, block)
        if reading.page_size:
            yield from cut(path, Block(0 * starts, counts), starts, counts * unit, unit, reading.page_size)
        else:
            for run, place in runs_of(counts):
                yield Block(starts[run] + place, np.full(len(run), unit) if reading.sized else None)


def _refuse_run(path: Path, first: int, block: str) -> None:
    for line, content in enumerate(block.split("\n"), first):
        match = _RUN.match(content)
        if match and int(match[2]) > LONGEST_RUN:
            raise InputError(f"{path}, line {line}: a run has more than {LONGEST_RUN:,} blocks", "limit")
        if not match and content.strip():
            raise InputError(f"{path}, line {line}: expected a first block and a number of blocks")
