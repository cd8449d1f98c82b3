"""The labels of a table's questions, looked up in a second table."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.jit import Ints, Words
from hedgerow.replay.batches import Reading
from hedgerow.replay.panels.columns import NAMES, Columns, find_any
from hedgerow.replay.panels.keys import Cells, firsts, groups, read_columns
from hedgerow.replay.panels.long import OUTPUT_TYPES
from hedgerow.replay.roles import place_of
from hedgerow.tables import Table
from hedgerow.tables.derived import arrow_array, arrow_numbers

_WHOLE = re.compile(r"0*([0-9]+)(\.0+)?")


def look_up(
    table: Table, columns: Columns, questions: Cells, truths: Table, reading: Reading, numeric: bool
) -> tuple[str, Any, Words | None]:
    """The labels' name, an Arrow array with each question's, and when each became known, if the truths say."""
    texts, times = _keys(table, columns, questions, truths)
    taken: set[int | None] = {*texts.values(), *times.values()}
    label = _place(truths, reading, "label", (*NAMES["label"], "value"), taken)
    if label is None:
        raise InputError(f"{truths.path} has no column named `label`: name it with --label")
    known, kind = _place(truths, reading, "label_time", ("label_time", "as_of"), taken), truths.find("output_type")
    worded = [*texts.values(), *([] if kind is None else [kind]), *([] if numeric else [label])]
    dated = [*times.values(), *([] if known is None else [known])]
    cells = read_columns(truths, worded, dated, [label] * numeric, reading.day_first)
    if cells.faults:
        line = min(cells.faults)
        more = f"{len(cells.faults):,} line(s) of {truths.path} are left out; on line {line}, {cells.faults[line]}"
        table.notes.add(more)
    cells = cells.sound()
    cells = cells.take(~np.isnan(cells.columns[label]) if numeric else ~cells.where(label, [""]))
    if kind is not None:
        cells = cells.take(cells.where(kind, OUTPUT_TYPES))
    if known is not None and "label_time" not in reading.columns and _is_one_snapshot(truths, cells, known):
        table.notes.add(f"{truths.path} has one `as_of` for all its truths, so each is taken to be known at its time")
        known = None
    if known is not None:
        cells = cells.take(cells.columns[known].argsort(kind="stable"))

    keys = [(_recoded(cells, at, questions.names[own]), questions.columns[own]) for own, at in texts.items()]
    keys += [(cells.columns[at], questions.columns[own]) for own, at in times.items()]
    count = len(cells.lines)
    group = groups(count + len(questions.lines), *map(np.concatenate, keys))
    first = firsts(group)[group]  # Truths come first, so it is a truth if there is one.
    rows, found = first[count:], first[count:] < count
    if not found.any():
        titles = " and ".join(truths.sample.title(at) for at in (*texts.values(), *times.values()))
        why = f"; on line {min(cells.faults)}, {cells.faults[min(cells.faults)]}" if cells.faults else ""
        why = why or _first_keys(table, truths, texts | times)
        raise InputError(f"no row of {truths.path} matches a question of {table.path} in {titles}{why}")
    _check_repeats(table, truths, cells, first[:count], rows, label, known)
    if not found.all():
        missing = f"{(~found).sum():,} of {len(found):,} questions have no truth in {truths.path}"
        table.notes.add(f"{missing}, first on line {questions.lines[~found][0]}")
    for note in truths.notes:
        table.notes.add(f"{truths.path}: {note}")
    rows = np.where(found, rows, 0)
    when = None if known is None else np.where(found, cells.columns[known][rows], np.nan)
    if numeric:
        return truths.names[label], arrow_numbers(np.where(found, cells.columns[label][rows], np.nan)), when
    codes = arrow_array(pa.int64(), cells.columns[label][rows], found)
    return truths.names[label], pa.array(cells.names[label]).take(codes), when


def _place(truths: Table, reading: Reading, role: str, names: tuple[str, ...], but: set[int | None]) -> int | None:
    return place_of(truths, reading.columns[role]) if role in reading.columns else find_any(truths, names, but)


def _first_keys(table: Table, truths: Table, places: dict[int, int]) -> str:
    """How each table writes what they are matched on."""
    if not len(truths.sample):
        return ", as it has no rows"
    own, other = (
        " and ".join(repr(it.sample.texts(at)[0][:40]) for at in ats)
        for it, ats in ((table, places), (truths, places.values()))
    )
    return f"; its first row has {other}, and the first question has {own}"


def _is_one_snapshot(truths: Table, cells: Cells, known: int) -> bool:
    """Whether the column tells when the file was made, as in a hub's oracle output, and not when each truth came."""
    return known == truths.find("as_of") and len(np.unique(cells.columns[known])) == 1


def _keys(table: Table, columns: Columns, questions: Cells, truths: Table) -> tuple[dict[int, int], dict[int, int]]:
    """The columns of text and of times that the tables are matched on: the truths' place, by the questions' place."""
    places = columns.places

    def match(own: int, names: tuple[str, ...] = ()) -> int | None:
        return find_any(truths, (table.names[own], *names), set())

    wanted, times = {places["tenant"]: match(places["tenant"], ("tenant",))} if "tenant" in places else {}, {}
    if "id" in places and (at := match(places["id"], ("id",))) is not None:
        return {own: at for own, at in wanted.items() if at is not None} | {places["id"]: at}, {}
    own = places.get("target_time", None if "horizon" in places else places.get("time"))
    if own is None or (at := match(own, (*NAMES["target_time"], "date", "time"))) is None:
        raise InputError(
            f"{truths.path} and {table.path} must share a column for `id` or for `target_time`: "
            "give it one name in both, and name it with --column"
        )
    times[own] = at
    wanted |= {own: match(own, () if order else NAMES["series"]) for order, own in enumerate(columns.series)}
    for own, at in wanted.items():
        if at is None and len(np.unique(questions.columns[own])) > 1:
            raise InputError(f"{truths.path} lacks {table.sample.title(own)}, which tells the series apart")
    return {own: at for own, at in wanted.items() if at is not None}, times


def _recoded(cells: Cells, place: int, names: list[str]) -> Ints:
    """A column as places in ``names``. A code such as 06 is also found as 6, which is how spreadsheets save it."""
    exact, own = {name: code for code, name in enumerate(names)}, set(cells.names[place])
    loose: dict[str, int] = {}
    for name, code in exact.items():
        if name not in own and (number := _WHOLE.fullmatch(name)):
            loose[number[1]] = -1 if number[1] in loose else code
    codes = []
    for other, name in enumerate(cells.names[place]):
        code = exact.get(name, loose.get(number[1], -1) if (number := _WHOLE.fullmatch(name)) else -1)
        codes.append(code if code >= 0 else len(names) + other)
    return np.array(codes, np.int64)[cells.columns[place]]


def _check_repeats(
    table: Table, truths: Table, cells: Cells, first: Ints, used: Ints, label: int, known: int | None
) -> None:
    """Two values for one truth are versions if they have different times, and else a mistake."""
    differ = (cells.columns[label] != cells.columns[label][first]) & np.isin(first, used)
    if known is not None and (later := differ & (cells.columns[known] > cells.columns[known][first])).any():
        table.notes.add(f"{truths.path} has later versions of some truths; the first of each is learned and scored")
        differ &= ~later
    for row in np.flatnonzero(differ)[:1]:
        lines = f"lines {cells.lines[first[row]]} and {cells.lines[row]}"
        raise InputError(f"{truths.path}: {lines} give two truths for one question")
