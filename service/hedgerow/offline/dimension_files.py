"""A hypothesis class in a file: a column `instance`, and a column of 0s and 1s for each hypothesis."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.base import explained
from hedgerow.events.hypotheses import MOST_CELLS, HypothesisTable
from hedgerow.tables import open_table


def read_class(path: str | Path, notify: Callable[[str], None] = lambda _: None) -> dict[str, Any]:
    """The value of the ``hypotheses`` setting for a CSV, TSV or Parquet file. ``notify`` hears what was passed over."""
    table = open_table(Path(path), expect="instance")
    key = table.find("instance")
    if key is None and table.names[0]:
        raise InputError(f"{path}: the first column must be `instance`, which names the rows, not {table.names[0]!r}")
    key = key or 0
    places = [place for place, name in enumerate(table.names) if name and place != key]
    unnamed = [place for place, name in enumerate(table.names) if not name and place != key]
    if not places:
        raise InputError(f"{path} has no named column of hypotheses")
    rows: dict[str, str] = {}
    for chunk in table.chunks():
        if (len(rows) + len(chunk)) * len(places) > MOST_CELLS:
            raise InputError(f"{path} has more than {MOST_CELLS:,} cells, which is the limit", "limit")
        for place in unnamed:
            if place > key and any(chunk.texts(place)):  # Before the instances, it is a saved row index.
                raise InputError(f"{path}: {chunk.title(place)} has values but no name")
        answers = chunk.numbers(places)
        for row, at in np.argwhere((answers != 0) & (answers != 1))[:1].tolist():
            found = chunk.texts(places[at])[row][:60]
            chunk.fault(int(chunk.lines[row]), f"{chunk.title(places[at])} must be 0 or 1, not {found!r}")
        digits = answers.astype(np.uint8) + ord("0")
        for line, instance, row_digits in zip(chunk.lines.tolist(), chunk.texts(key), digits, strict=True):
            text = row_digits.tobytes().decode()
            if not instance:
                chunk.fault(line, "the instance has no name")
            if rows.setdefault(instance, text) != text:
                chunk.fault(line, f"the instance {instance[:60]!r} is there twice, with different answers")
    if not rows:
        raise InputError(f"{path} has no instances")
    for note in table.notes:
        notify(note)
    with explained():
        return HypothesisTable(kind="table", names=[table.names[place] for place in places], rows=rows).model_dump()
