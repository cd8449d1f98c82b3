"""Labelled history in a file: a column for each feature, and one for the label."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST
from hedgerow.jit import Words
from hedgerow.tables import Table, open_table
from hedgerow.tables.layout import plain_name
from hedgerow.tables.numbers import is_missing, is_number, parse_number

MOST_CELLS = 5 * 10**8
EVENT_FIELDS = ("tenant", "id", "time", "label_time")
_REASONS = {
    "text": "it holds text",
    "date": "it holds dates",
    "index": "it looks like a row index",
    "counter": "it counts up by one",
}
_YES, _NO = {"1", "y", "t"}, {"0", "-1", "n", "f"}  # The reader makes numbers of true, false, yes and no.


class Examples(NamedTuple):
    features: Words
    labels: NDArray[np.bool_]
    names: list[str]
    notes: list[str]


def read_examples(
    path: Path,
    label: str = "label",
    positive: str | None = None,
    use: Sequence[str] = (),
    ignore: Sequence[str] = (),
    on_progress: Callable[[float], None] = lambda _: None,
) -> Examples:
    """Read a CSV, TSV or Parquet file. Rows whose label is ``positive`` get 1, and those with no label are left out."""
    table = open_table(path, expect=plain_name(label))
    label_place = _place(table, label, "; name the label's column with --label")
    places = _feature_places(table, label_place, use, ignore)
    blocks, codes = [], []
    classes: dict[str, int] = {"": 0}
    for chunk in table.chunks(advance=lambda size: on_progress(size / table.size)):
        blocks.append(chunk.numbers(places))
        for row, at in np.argwhere(np.abs(blocks[-1]) > LARGEST)[:1].tolist():
            chunk.fault(int(chunk.lines[row]), f"{chunk.title(places[at])} must be within ±{LARGEST:g}, or empty")
        texts, text_of_row = chunk.codes(label_place)
        codes.append(np.array([classes.setdefault(_class_of(text), len(classes)) for text in texts], int)[text_of_row])
        if sum(block.size for block in blocks) > MOST_CELLS:
            raise InputError(f"{path} has more than {MOST_CELLS:,} values, which is the limit", "limit")
    if len(classes) == 1:
        raise InputError(f"{path} has no labelled rows")
    code = np.concatenate(codes)
    labels = np.isin(code, [classes[name] for name in _positives(path, list(classes)[1:], positive)])
    if unlabelled := np.count_nonzero(code == 0):
        table.notes.append(f"left out {unlabelled} row(s) with no label")
    names = [table.names[place] for place in places]
    return Examples(np.concatenate(blocks)[code > 0], labels[code > 0], names, table.notes)


def _place(table: Table, name: str, hint: str = "") -> int:
    place = table.find(name)
    if place is None:
        raise InputError(f"{table.path} has no column {name!r}{hint}")
    return place


def _feature_places(table: Table, label: int, use: Sequence[str], ignore: Sequence[str]) -> list[int]:
    """The columns of numbers. One that only says which row it is would let the trees learn the history by heart."""
    wanted, unwanted = {_place(table, name) for name in use}, {label, *(_place(table, name) for name in ignore)}
    places = []
    for place, (name, kind) in enumerate(zip(table.names, table.kinds, strict=True)):
        reason = "it is a field of the event" if plain_name(name) in EVENT_FIELDS else _REASONS.get(kind)
        if kind == "date" and _is_seasonal(table, place):
            reason = None
        if place in unwanted or (not name and kind == "empty"):
            continue
        if place in wanted or reason is None:
            places.append(place)
        else:
            table.notes.append(f"{table.sample.title(place)} is not a feature, as {reason}")
    if not places:
        raise InputError(f"{table.path} has no column of numbers to learn from; --use NAME forces one in")
    return places


def _is_seasonal(table: Table, place: int) -> bool:
    """An hour or a month comes round again, unlike a date."""
    return all(not text or (is_number(text) and abs(parse_number(text)) <= 366) for text in table.sample.texts(place))


def _class_of(label: str) -> str:
    """
    >>> [_class_of(label) for label in ("1.0", "TRUE", " Spam", "N/A")]
    ['1', '1', 'spam', '']
    """
    return "" if is_missing(label) else f"{parse_number(label) + 0:.15g}" if is_number(label) else label.strip().lower()


def _positives(path: Path, classes: list[str], positive: str | None) -> list[str]:
    listed = ", ".join(repr(name[:30]) for name in sorted(classes)[:8]) + (", ..." if len(classes) > 8 else "")
    if positive is not None:
        if _class_of(positive) not in classes:
            raise InputError(f"{path} has no label {positive!r}, only {listed}")
        return [_class_of(positive)]
    if not set(classes) <= _YES | _NO or {"0", "-1"} <= set(classes):
        raise InputError(f"{path} has the labels {listed}: say with --positive which one counts as 1")
    return [name for name in classes if name in _YES]
