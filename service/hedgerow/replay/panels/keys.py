"""Some columns of a whole table, as arrays in memory: 8 bytes for each cell."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Ints
from hedgerow.tables import Table
from hedgerow.tables.chunks import arrow_ints
from hedgerow.tables.times import day_first_of, to_times


@dataclass
class Cells:
    """By place: a column's numbers, its times in microseconds, or its texts as places in ``names``."""

    lines: Ints
    columns: dict[int, NDArray[Any]]
    names: dict[int, list[str]]
    faults: dict[int, str]  # by line

    def take(self, rows: NDArray[Any]) -> "Cells":
        return Cells(self.lines[rows], {at: it[rows] for at, it in self.columns.items()}, self.names, self.faults)

    def texts(self, place: int) -> list[str]:
        return list(map(self.names[place].__getitem__, self.columns[place].tolist()))

    def where(self, place: int, texts: Collection[str]) -> NDArray[np.bool_]:
        return np.array([name in texts for name in self.names[place]], bool)[self.columns[place]]

    def refuse(self, rows: NDArray[np.bool_], why: str) -> None:
        for line in self.lines[rows].tolist():
            self.faults.setdefault(line, why)

    def sound(self) -> "Cells":
        return self.take(~np.isin(self.lines, list(self.faults))) if self.faults else self


def read_columns(
    table: Table, texts: Collection[int], times: Collection[int], numbers: Collection[int], day_first: bool | None
) -> Cells:
    day_first = day_first_of(table, list(times)) if day_first is None else day_first
    codes: dict[int, dict[str, int]] = {place: {} for place in texts}
    parts: dict[int, list[Any]] = {place: [np.empty(0)] for place in (*times, *numbers)}
    parts |= {place: [np.empty(0, np.int64)] for place in texts}
    lines, faults = [np.empty(0, np.int64)], dict[int, str]()
    for chunk in table.chunks(lenient=True):
        for place in parts if len(chunk) else ():
            if place in codes:
                names, own = chunk.codes(place)
                names = [unicodedata.normalize("NFC", name) for name in names]
                parts[place].append(np.array([codes[place].setdefault(it, len(codes[place])) for it in names])[own])
            elif place in times:
                values, bad = to_times(chunk, place, day_first)
                parts[place].append(values)
                faults |= bad
            else:
                parts[place].append(chunk.numbers([place])[:, 0])
        lines.append(chunk.lines)
        faults |= chunk.faults
    columns = {place: np.concatenate(parts.pop(place)) for place in list(parts)}
    return Cells(np.concatenate(lines), columns, {place: list(seen) for place, seen in codes.items()}, faults)


def groups(size: int, *columns: NDArray[Any]) -> Ints:
    """By row: a number for its values in these columns, counted from 0 in the order in which they first appear.

    >>> groups(4, np.array([7, 3, 7, 7]), np.array([0.5, 0.5, 0.5, np.nan])).tolist()
    [0, 1, 0, 2]
    """
    group = np.zeros(size, np.int64)
    for column in columns:
        group = _coded(group * size + _coded(np.nan_to_num(column + 0.0, nan=np.inf).view(np.int64)))
    return group


def firsts(group: Ints) -> Ints:
    """The first row of each of ``groups``."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(group), prepend=-1))


def _coded(values: Ints) -> Ints:
    return np.from_dlpack(arrow_ints(values).dictionary_encode().indices).astype(np.int64)
