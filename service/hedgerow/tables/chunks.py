"""A run of a table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import InputError
from hedgerow.jit import Ints, Words
from hedgerow.tables.notes import Notes
from hedgerow.tables.numbers import PLAIN, Marks, to_numbers


@dataclass
class Chunk:
    """Columns are given by their place in the table. A bad cell raises ``InputError``, unless ``lenient``."""

    path: Path
    names: Sequence[str]
    cells: Any  # an Arrow record batch, whose columns are named by their places
    lines: Ints  # by row: its line in the file, or its number in a Parquet file, from 1
    marks: Marks = PLAIN
    lenient: bool = False
    faults: dict[int, str] = field(default_factory=dict)  # By line. Lines with too few or too many cells have no row.
    notes: Notes = field(default_factory=Notes)  # the table's

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, place: int) -> Any:
        return self.cells.column(str(place))

    def numbers(self, places: Sequence[int]) -> Words:
        """A row for each row and a column for each place, with NaN for an empty cell, NA or the like."""
        if not places:
            return np.empty((len(self), 0))
        values, faults = to_numbers([self.column(place) for place in places], self.marks)
        for row, at, fault in sorted(faults):
            self.fault(int(self.lines[row]), f"{self.title(places[at])}: {fault}")
        return values

    def strings(self, place: int) -> Any:
        """An Arrow array of the cells' text, without the spaces around it."""
        column = self.column(place)
        try:
            written = column.cast(pa.string())
        except pa.ArrowException:
            raise InputError(f"{self.path}: {self.title(place)} holds {column.type}, not text or numbers") from None
        trimmed = pc.utf8_trim_whitespace(written)
        if not trimmed.equals(written):
            seen: dict[str, str] = {}
            for text in filter(str.strip, written.unique().drop_null().to_pylist()):
                if (other := seen.setdefault(text.strip(), text)) != text:
                    pair = f"{other[:60]!r} and {text[:60]!r} differ only in their spaces"
                    self.note(place, "spaces", f"{pair}, and are read as the same")
                    break
        return trimmed

    def texts(self, place: int) -> list[str]:
        """An empty cell is an empty string."""
        strings = self.strings(place)
        return [text or "" for text in strings.to_pylist()] if strings.null_count else strings.to_pylist()

    def codes(self, place: int) -> tuple[list[str], Ints]:
        """The distinct texts of a column, and each row's place among them."""
        coded = self.strings(place).dictionary_encode(null_encoding="encode")
        return [text or "" for text in coded.dictionary.to_pylist()], np.from_dlpack(coded.indices).astype(np.int64)

    def take(self, rows: Ints) -> "Chunk":
        return replace(self, cells=self.cells.take(arrow_ints(rows)), lines=self.lines[rows])

    def fault(self, line: int, what: str) -> None:
        if not self.lenient:
            raise InputError(f"{self.path}, line {line}: {what}")
        self.faults.setdefault(line, what)

    def note(self, place: int, subject: str, what: str) -> None:
        """Tell the user how a column was read, once for each subject."""
        self.notes.add(f"{self.title(place)}: {what}", (place, subject))

    def title(self, place: int) -> str:
        return f"column {self.names[place][:60]!r}" if self.names[place] else f"column {place + 1}"


def arrow_ints(values: Ints) -> Any:
    """``pa.array`` would import pandas."""
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(np.ascontiguousarray(values, np.int64))])
