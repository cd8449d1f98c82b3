"""A game in a file: a header row that names the columns, and a first column that names the rows."""

import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST
from hedgerow.jit import Words
from hedgerow.tables import open_table
from hedgerow.tables.numbers import is_number

MOST_CELLS = 10**8


class Game(NamedTuple):
    payoffs: Words
    rows: list[str] | None  # None in a file of numbers alone
    columns: list[str] | None
    notes: list[str]


def read_game(path: Path, on_progress: Callable[[float], None] = lambda _: None) -> Game:
    """Read a CSV, TSV or Parquet file. ``on_progress`` gets shares of it as they are read."""
    table = open_table(path)
    named = not all(map(is_number, table.names))
    if not named:
        table = open_table(path, header=False)
        table.notes.append("the first row holds only numbers, so it is read as payoffs, and so is the first column")
    places = [place for place in range(named, len(table.names)) if table.names[place] or not named]
    unnamed = sorted(set(range(named, len(table.names))) - set(places))
    if not places:
        raise InputError(f"{path} needs a first column of names, and a named column for each opposing strategy")
    blocks, rows = [], []
    for chunk in table.chunks(advance=lambda size: on_progress(size / table.size)):
        for place in unnamed:
            if any(chunk.texts(place)):
                raise InputError(f"{path}: {chunk.title(place)} has values but no name")
        blocks.append(chunk.numbers(places))
        for row, at in np.argwhere(~(np.abs(blocks[-1]) <= LARGEST))[:1].tolist():
            chunk.fault(
                int(chunk.lines[row]), f"{chunk.title(places[at])} needs a payoff: a number within ±{LARGEST:g}"
            )
        rows += [unicodedata.normalize("NFC", name) for name in chunk.texts(0)]  # As headers are, which name experts.
        if "" in rows[len(rows) - len(chunk) :]:
            chunk.fault(int(chunk.lines[chunk.texts(0).index("")]), "the row has no name")
        if len(rows) * len(places) > MOST_CELLS:
            raise InputError(f"{path} has more than {MOST_CELLS:,} payoffs, which is the limit", "limit")
    if not rows:
        raise InputError(f"{path} has no rows below its header")
    numbered = any(rows == [str(first + row) for row in range(len(rows))] for first in (0, 1))
    if named and table.kinds[0] == "number" and not numbered:
        raise InputError(
            f"{path}: the first column, {table.names[0][:60]!r}, holds numbers. If they are payoffs, put a column of "
            "names before it; if they are names, empty the cell above them"
        )
    columns = [table.names[place] for place in places]
    return Game(np.concatenate(blocks), rows if named else None, columns if named else None, table.notes)
