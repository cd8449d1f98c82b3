"""Long tables: a row for each expert's value, or for each of its quantiles."""

import math
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.errors import InputError
from hedgerow.jit import Ints, Words
from hedgerow.replay.batches import Reading
from hedgerow.replay.panels.keys import Cells
from hedgerow.tables import Table
from hedgerow.tables.notes import lookalikes
from hedgerow.tables.numbers import parse_number

Flags = NDArray[np.bool_]

OUTPUT_TYPES = ("quantile", "median", "mean")  # of the hubverse; the first that a table has is used


def usable_rows(table: Table, cells: Cells, places: dict[str, int], reading: Reading) -> Cells:
    """The rows that hold advice. The column ``quantile`` becomes numbers, or leaves ``places`` if it holds none."""
    expert = places["expert"]
    table.notes += lookalikes("experts", cells.names[expert])
    for name in (*reading.use, *reading.ignore):
        if name not in cells.names[expert] and (name in reading.use or table.find(name) is None):
            raise InputError(f"{table.path} has no expert named {name!r} in {table.sample.title(expert)}")
    wanted = cells.where(expert, {*(reading.use or cells.names[expert])} - {*reading.ignore})
    if (place := places.get("output_type")) is not None:
        kind = next((kind for kind in OUTPUT_TYPES if kind in cells.names[place]), None)
        if kind is None:
            raise InputError(f"{table.path} has no row whose output_type is one of {', '.join(OUTPUT_TYPES)}")
        if others := [repr(name[:40]) for name in cells.names[place] if name != kind]:
            table.notes.add(f"the rows whose output_type is {', '.join(others[:6])} are left out")
        wanted &= cells.where(place, [kind])
    if (place := table.find("target")) is not None and place in cells.names and "target_time" in places:
        wanted &= _of_dated_targets(table, cells, place, places["target_time"], wanted)
    if (place := places.get("quantile")) is not None:
        levels = np.array([_level(text, table) for text in cells.names[place]])[cells.columns[place]]
        points, cells.columns[place] = np.isnan(levels), levels
        if points[wanted].all():
            del places["quantile"]
        else:
            if (points & wanted).any():
                table.notes.add(f"the rows with nothing in {table.sample.title(place)} are left out")
            wanted &= ~points
            outside = wanted & ((levels <= 0) | (levels >= 1))
            cells.refuse(outside, f"{table.sample.title(place)}: a level must be a number between 0 and 1")
    cells.refuse(wanted & cells.where(expert, [""]), "the expert is empty")
    wanted &= ~np.isnan(cells.columns[places["value"]])
    return cells if wanted.all() else cells.take(wanted)


def _of_dated_targets(table: Table, cells: Cells, place: int, time: int, wanted: Flags) -> Flags:
    """A hub may also ask for the season's peak or the like, which has no target time, and so no truth to match."""
    targets, dated = cells.columns[place], wanted & ~np.isnan(cells.columns[time])
    kept = np.isin(targets, targets[dated]) if dated.any() else wanted
    if names := [repr(cells.names[place][code][:40]) for code in np.unique(targets[wanted & ~kept])]:
        table.notes.add(f"the rows whose target is {', '.join(names[:6])} have no target time, and are left out")
    return kept


def _level(text: str, table: Table) -> float:
    """Rounded, as a level that was computed may be 0.15000000000000002."""
    try:
        return round(parse_number(text, table.marks), 9)
    except ValueError:
        return math.inf


class LongAdvice:
    """The advice of each question. ``question`` gives each row's."""

    def __init__(self, table: Table, cells: Cells, places: dict[str, int], question: Ints) -> None:
        self._experts, expert = cells.names[places["expert"]], cells.columns[places["expert"]]
        self.levels: list[float] = []
        voice, level = question * len(self._experts) + expert, np.zeros(len(question), np.int64)
        if "quantile" in places:
            levels = np.unique(cells.columns[places["quantile"]])
            self.levels, level = levels.tolist(), levels.searchsorted(cells.columns[places["quantile"]])
        key = voice * max(len(self.levels), 1) + level
        order = key.argsort(kind="stable")
        values, repeated = cells.columns[places["value"]][order], np.diff(key[order], prepend=-1) == 0
        for at in np.flatnonzero(repeated & (values != np.roll(values, 1)))[:1]:
            raise InputError(
                f"{table.path}: lines {cells.lines[order[at - 1]]} and {cells.lines[order[at]]} give two values of "
                f"{self._experts[expert[order[at]]][:60]!r} for one question. Name the columns that tell them apart "
                "with --column: series=NAME,NAME, target_time, time, horizon, quantile or id"
            )
        order = order[~repeated]
        self._values, self._level = values[~repeated].clip(-1e308, 1e308), level[order]  # JSON has no infinity.
        starts = np.flatnonzero(np.diff(voice[order], prepend=-1))  # of each expert's rows in each question
        self._expert, self._starts = expert[order[starts]], np.append(starts, len(order))
        self._first = question[order[starts]].searchsorted(np.arange(question.max() + 2))
        self._level_names = np.array(list(map(repr, self.levels)), object)
        self._speakers = np.bincount(self._level, minlength=len(self.levels))

    @property
    def usual_levels(self) -> list[float]:
        """Those that are given at least half as often as the commonest."""
        return [it for it, count in zip(self.levels, self._speakers, strict=False) if 2 * count >= self._speakers.max()]

    def of(self, question: int) -> msgspec.Raw:
        first, last = self._first[question : question + 2]
        starts = self._starts[first : last + 1]
        values: list[Any] = self._values[starts[0] : starts[-1]].tolist()
        if self.levels:
            pairs = list(zip(self._level_names[self._level[starts[0] : starts[-1]]].tolist(), values, strict=True))
            values = [dict(pairs[start:stop]) for start, stop in pairwise((starts - starts[0]).tolist())]
        names = map(self._experts.__getitem__, self._expert[first:last].tolist())
        return msgspec.Raw(msgspec.json.encode(dict(zip(names, values, strict=True))))


def one_for_each(table: Table, cells: Cells, place: int, question: Ints) -> Words:
    """By question: the number that its rows have in a column, where they have any."""
    values, found = cells.columns[place], np.full(question.max() + 1, np.nan)
    given = np.flatnonzero(~np.isnan(values))
    found[question[given]] = values[given]
    for row in given[found[question[given]] != values[given]][:1]:
        raise InputError(
            f"{table.path}, line {cells.lines[row]}: another row of the same question has another value in "
            f"{table.sample.title(place)}. If they are two questions, name what tells them apart with --column"
        )
    return found
