"""A table in a file."""

import codecs
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import InputError
from hedgerow.jit import Ints
from hedgerow.tables.chunks import Chunk, arrow_ints
from hedgerow.tables.delimited import MB, has_no_letters, text_chunks
from hedgerow.tables.files import read_start, translated
from hedgerow.tables.kinds import ColumnKind, kinds_of
from hedgerow.tables.layout import Layout, find_layout, plain_name
from hedgerow.tables.notes import Notes
from hedgerow.tables.numbers import PLAIN

MOST_COLUMNS = 100_000
SAMPLE_ROWS = 500
SPREAD_CELLS = 2**18
_TOTALS = ("total", "totals", "total:", "grand total", "sum")

Advance = Callable[[float], None]


def open_table(path: Path, expect: str | None = None, header: bool | None = True) -> "Table":
    """``expect`` is a name, in lower case, that marks the header if it is there.

    With ``header=False`` there is none and every name is empty. With None there is one unless it would be all numbers.
    """
    start = read_start(path, MB)
    with translated(path):
        if start.startswith(b"PAR1"):
            return Table(path, None, _parquet(path).schema_arrow.names)
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(start)
    if len(start) == MB:
        text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1] or text
    try:
        layout = find_layout(text, expect, header)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Table(path, layout, layout.names)


class Table:
    """It can be read any number of times. ``notes`` tell the user what was passed over."""

    def __init__(self, path: Path, layout: Layout | None, names: Sequence[str], size: int | None = None) -> None:
        if len(names) > MOST_COLUMNS:
            raise InputError(f"{path} has more than {MOST_COLUMNS} columns, which is the limit", "limit")
        self.path, self._layout, self.size = path, layout, path.stat().st_size if size is None else size
        self.marks = layout.marks if layout else PLAIN
        self.names = [unicodedata.normalize("NFC", name.strip()) for name in names]
        self.notes = Notes()
        if layout and layout.titles:
            self.notes.append(f"passed over {layout.titles} line(s) of text above the table")

    def find(self, name: str) -> int | None:
        """The place of a column, whatever its case and spacing."""
        wanted = plain_name(name)
        places = [place for place, own in enumerate(self._plain_names) if own == wanted]
        if len(places) > 1:
            raise InputError(f"{self.path} has {len(places)} columns named {name!r}: rename or remove all but one")
        return places[0] if places else None

    @cached_property
    def _plain_names(self) -> list[str]:
        return [plain_name(name) for name in self.names]

    @cached_property
    def sample(self) -> Chunk:
        """The first rows."""
        with closing(self._chunks(True, lambda _: None)) as chunks:
            first = next((chunk for chunk in chunks if len(chunk)), None) or self._joined([], True)
        return first.take(np.arange(min(len(first), SAMPLE_ROWS)))

    def spread_sample(self) -> Chunk:
        """Rows from all through the table, which is read for them."""
        each = max(SPREAD_CELLS // len(self.names) // (self.size // MB + 1), 10)
        chunks = self.chunks(lenient=True)
        return self._joined([it.take(np.arange(0, len(it), len(it) // each + 1)) for it in chunks], True)

    @cached_property
    def kinds(self) -> list[ColumnKind]:
        """By column. An ``empty`` one may have values further down."""
        return kinds_of(self.sample)

    def chunks(self, lenient: bool = False, advance: Advance = lambda _: None) -> Iterator[Chunk]:
        """The rows that are not blank. ``advance`` is told of bytes read, which add up to ``size``."""
        held, named = None, False
        for chunk in self._chunks(lenient, advance):
            if held and not chunk:
                held.faults |= chunk.faults
                continue
            if held is not None:
                named = named or bool(self._totals(held))
                yield held
            held = chunk
        if held and not named and self._totals(held) == [len(held) - 1] and len(held) > 1:
            self.notes.add(f"passed over line {held.lines[-1]}, which holds totals")
            held = held.take(np.arange(len(held) - 1))
        if held is not None:
            yield held

    def read(self, lenient: bool = False) -> Chunk:
        """All the rows at once."""
        return self._joined(list(self.chunks(lenient=lenient)), lenient)

    def _joined(self, chunks: list[Chunk], lenient: bool) -> Chunk:
        places = [str(place) for place in range(len(self.names))]
        batches = [chunk.cells for chunk in chunks]
        empty = pa.RecordBatch.from_arrays([pa.nulls(0, pa.string())] * len(places), places)
        lines = np.concatenate([np.empty(0, np.int64), *(chunk.lines for chunk in chunks)])
        joined = self._chunk(pa.concat_batches(batches) if batches else empty, lines, lenient)
        joined.faults = {line: fault for chunk in chunks for line, fault in chunk.faults.items()}
        return joined

    def _chunk(self, cells: Any, lines: Ints, lenient: bool) -> Chunk:
        return Chunk(self.path, self.names, cells, lines, self.marks, lenient, notes=self.notes)

    def _without_headers(self, chunk: Chunk) -> Chunk:
        """Files that were joined end to end repeat their header."""
        named = [place for place, name in enumerate(self.names) if name]
        if len(named) < 2 or any(has_no_letters(chunk.column(place)) for place in named[:2]):
            return chunk
        rows = np.arange(len(chunk))
        for place in named:
            cells = chunk.column(place) if len(rows) == len(chunk) else chunk.column(place).take(arrow_ints(rows))
            same = pc.match_substring_regex(cells, f"^\ufeff? *{_literally(self.names[place])} *$")
            if not len(rows := rows[pc.indices_nonzero(same).to_pylist()]):
                return chunk
        self.notes.add(f"passed over line {chunk.lines[rows[0]]}, and any other that repeats the header", "headers")
        return chunk.take(np.delete(np.arange(len(chunk)), rows))

    def _totals(self, chunk: Chunk) -> list[int]:
        """The rows whose first cell is a word like Total. Only a sole one, at the end, is taken for a sum."""
        if not self._layout or has_no_letters(chunk.column(0)):
            return []
        words = pc.match_substring_regex(chunk.column(0), f"^ *({'|'.join(_TOTALS)}) *$", ignore_case=True)
        return pc.indices_nonzero(words).to_pylist()

    def _chunks(self, lenient: bool, advance: Advance) -> Any:
        with translated(self.path):
            if self._layout:
                for chunk in text_chunks(self.path, self.names, self._layout, lenient, advance):
                    chunk.notes = self.notes
                    yield self._without_headers(chunk)
                return
            file, done = _parquet(self.path), 0
            names = [str(place) for place in range(len(self.names))]
            for cells in file.iter_batches(max(2**18 // len(names), 256), use_threads=False):
                cells = pa.RecordBatch.from_arrays([without_views(column) for column in cells.columns], names)
                yield self._chunk(cells, np.arange(len(cells)) + done + 1, lenient)
                done += len(cells)
                advance(self.size * len(cells) / file.metadata.num_rows)


def _literally(text: str) -> str:
    """A pattern for Arrow, which does not take all that ``re.escape`` writes."""
    return "".join(f"\\x{{{ord(letter):x}}}" for letter in text)


def without_views(column: Any) -> Any:
    """Most of Arrow's functions do not take its view types."""
    plain = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(column.type)
    return column if plain is None else column.cast(plain)


def _parquet(path: Path) -> Any:
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(path, buffer_size=MB, pre_buffer=False)
