"""A table of forecasts as a stream of questions and labels."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.rounds import finite, numbers_by_name
from hedgerow.jit import Ints, Words
from hedgerow.model.plan import plan_for
from hedgerow.replay.batches import Reading, SettingsFor
from hedgerow.replay.panels import timing
from hedgerow.replay.panels.columns import Columns, find_panel_columns
from hedgerow.replay.panels.keys import Cells, firsts, groups, read_columns
from hedgerow.replay.panels.long import LongAdvice, one_for_each, usable_rows
from hedgerow.replay.panels.truths import look_up
from hedgerow.replay.roles import PANEL_ROLES
from hedgerow.replay.rows import Rows
from hedgerow.replay.table_source import TableSource, check_has_rows, first_tenant
from hedgerow.tables import Chunk, Table, open_table
from hedgerow.tables.derived import ExtendedTable, arrow_numbers, arrow_times
from hedgerow.tables.notes import lookalikes
from hedgerow.tables.numbers import is_number

_DAY = 86400e6


def table_source(table: Table, reading: Reading, settings_for: SettingsFor) -> TableSource:
    check_has_rows(table)
    plans = [plan_for(it) for it in settings_for(first_tenant(table, reading)) if it.task != "paging"]
    numeric = all(plan.task == "number" for plan in plans)
    forecasts = numeric and not reading.features and all("advice" in plan.learner.takes for plan in plans)
    columns = find_panel_columns(table, reading, by_name=forecasts and not any(plan.hypotheses for plan in plans))
    if columns.is_long and not forecasts:
        raise InputError("a long table holds forecasts of numbers, which these settings do not take")
    if columns.is_panel or reading.labels is not None:
        return PanelSource(table, columns, reading, settings_for, numeric)
    return TableSource(table, reading, settings_for)


class PanelSource(TableSource):
    """It reads the columns that tell questions apart first, and works out what the table leaves unsaid."""

    def __init__(
        self, table: Table, columns: Columns, reading: Reading, settings_for: SettingsFor, numeric: bool
    ) -> None:
        self.columns, places, added = columns, columns.places, dict[str, Any]()
        _note_roles(table, columns, reading)
        cells, self._advice = _read(table, columns, reading), None
        if columns.is_long:
            cells, self._advice = _questions_of_long(table, columns, cells)
            added["advice"] = arrow_numbers(np.zeros(len(cells.lines)))  # It stands in for the experts' columns.
        told = cells.columns.get(places.get("label_time", -1))
        if reading.labels is not None:
            truths = open_table(reading.labels) if isinstance(reading.labels, Path) else reading.labels
            self.label_name, added["label"], told = look_up(table, columns, cells, truths, reading, numeric)
        elif columns.is_long and "label" in places:
            self.label_name = table.names[places["label"]]
            added["label"] = arrow_numbers(cells.columns[places["label"]])
        elif "label" not in places and numeric:
            raise InputError(f"{table.path} has no column of truths: name it with --label, or their file with --labels")
        self.lines, self.labels, self._fields = cells.lines, added.get("label"), dict[str, Any]()
        series = self._name_series(table, cells, "series" in reading.columns)
        asked, known, self._lateness = self._schedule(table, cells, series, told, reading.delay)
        if asked is not None and known is not None:
            added |= {"time": arrow_times(asked), "label_time": arrow_times(known)}
        extended = ExtendedTable(
            table, cells.lines, {f"({it})": added[it] for it in added}, cells.faults, columns.is_long
        )
        super().__init__(extended, _reading_of(table, columns, reading, list(added)), settings_for)
        self.echoed = [name for name in ("series", "target_time", "horizon") if name in self._fields]
        self.levels = self._advice.usual_levels if self._advice else []

    def _name_series(self, table: Table, cells: Cells, named: bool) -> Ints:
        """By question: a number for its tenant's series. Columns that the user has not ``named`` count if they vary."""
        places, every = self.columns.places, self.columns.series
        telling = [*every[:1], *(at for at in every[1:] if named or np.ptp(cells.columns[at]))]
        owners = [*telling, *([places["tenant"]] if "tenant" in places else [])]
        series = groups(len(cells.lines), *(cells.columns[at] for at in owners))
        if telling:
            sample = cells.take(firsts(series))
            names = ["/".join(it) for it in zip(*map(sample.texts, telling), strict=True)]
            table.notes += lookalikes("series", names)
            self._fields["series"] = np.array(names, object)[series]
        return series

    def _schedule(
        self, table: Table, cells: Cells, series: Ints, told: Words | None, delay: int | None
    ) -> tuple[Words | None, Words | None, float]:
        """When each question is asked and its label lands, and the most seconds by which a label is late."""
        places = self.columns.places
        asked, target, horizon = (cells.columns.get(places.get(it, -1)) for it in ("time", "target_time", "horizon"))
        if told is not None and asked is None and target is None:
            raise InputError(f"the labels have times and {table.path} has none: name them with --column time=NAME")
        if target is not None:
            self._fields["target_time"] = _as_written(target, table.sample, places["target_time"])
            if asked is not None and horizon is None and (asked < target).any():
                horizon = timing.horizons(series, asked, target)
            elif asked is None:
                asked = _unstated_origins(table, cells, series, target, horizon, "id" in places)
            known = timing.known_at_target(asked, target)
        elif asked is None and horizon is not None:
            table.notes.add("the table has no times, so a truth is kept only from its own series' earlier forecasts")
            asked, known = timing.by_rows(series, horizon)
        elif asked is None or (told is None and not self.columns.is_panel):
            return None, None, 0.0
        else:
            known = asked if horizon is None or told is not None else timing.known_after_steps(series, asked, horizon)
        if horizon is not None:
            self._fields["horizon"] = horizon.astype(np.int64)
        if told is not None:
            known = np.maximum(known, np.where(np.isnan(told), asked.max(), told))
        if delay:
            known = np.maximum(known, timing.delayed(asked, delay))
        return asked, known, float((known - (asked if target is None else np.maximum(asked, target))).max()) / 1e6

    def _rows(self, chunks: Iterator[Chunk]) -> Iterator[Rows]:
        for rows in super()._rows(chunks):
            self.longest_delay = max(self._lateness, 0.0)  # A live tenant's timeout counts from the target time.
            yield self._completed(rows) if self._fields or self._advice else rows

    def _completed(self, rows: Rows) -> Rows:
        """Rows whose questions have their series, horizon and target time, and a long table's advice."""
        questions, labels, at = rows.questions.tolist(), rows.labels.tolist(), self.lines.searchsorted(rows.lines)
        if rows.questions.dtype != object:
            questions = [{"advice": numbers_by_name(self._names.experts, row)} for row in questions]
            labels = [{} if math.isnan(label) else {"label": finite(label)} for label in labels]
            for row in np.flatnonzero(rows.weights != 1).tolist():
                questions[row]["weight"] = float(rows.weights[row])
        fields = {name: values[at].tolist() for name, values in self._fields.items()}
        if self._advice:
            fields["advice"] = list(map(self._advice.of, at.tolist()))
        own = (dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True))
        questions = [question | more for question, more in zip(questions, own, strict=True)]
        return rows._replace(questions=np.array(questions, object), labels=np.array(labels, object))


def _note_roles(table: Table, columns: Columns, reading: Reading) -> None:
    roles = [("series", at) for at in columns.series[:1]] + list(columns.places.items())
    guessed = [f"{table.names[at]!r} as {it}" for it, at in roles if it not in reading.columns and table.find(it) != at]
    if guessed:
        table.notes.add(f"read {', '.join(guessed)}")


def _read(table: Table, columns: Columns, reading: Reading) -> Cells:
    places, long = columns.places, columns.is_long

    def of(*roles: str) -> list[int]:
        return [places[role] for role in roles if role in places]

    texts = [*columns.series, *of("tenant", "expert", "quantile", "output_type")]
    texts += of("id") if long or reading.labels is not None else []
    numbers = of("horizon", "value") + (of("label") if long and reading.labels is None else [])
    cells = read_columns(table, texts, of("time", "target_time", "label_time"), numbers, reading.day_first)
    cells = usable_rows(table, cells, places, reading) if long else cells
    for at in columns.series[:1]:
        cells.refuse(cells.where(at, [""]), f"{table.sample.title(at)}: the series is empty")
    for at in of("time", "target_time"):
        cells.refuse(np.isnan(cells.columns[at]), f"{table.sample.title(at)}: the time is empty")
        cells.refuse(np.abs(cells.columns[at] - 1e17) > 1.5e17, f"{table.sample.title(at)}: the time is out of range")
    for at in of("horizon"):
        whole = (np.abs(cells.columns[at]) < 2**31) & (cells.columns[at] == cells.columns[at].round())
        cells.refuse(~whole, f"{table.sample.title(at)}: a horizon must be a whole number of steps; or --ignore it")
    if not len((cells := cells.sound()).lines):
        why = f"on line {min(cells.faults)}, {cells.faults[min(cells.faults)]}" if cells.faults else "it has no values"
        raise InputError(f"nothing in {table.path} could be used: {why}")
    return cells


def _questions_of_long(table: Table, columns: Columns, cells: Cells) -> tuple[Cells, LongAdvice]:
    """The first row of each question, and its advice."""
    places = columns.places
    question = groups(len(cells.lines), *(cells.columns[at] for at in columns.of_questions))
    advice, questions = LongAdvice(table, cells, places, question), cells.take(firsts(question))
    for at in cells.columns.keys() & {places.get("label"), places.get("label_time")}:
        questions.columns[at] = one_for_each(table, cells, at, question)
    return questions, advice


def _unstated_origins(
    table: Table, cells: Cells, series: Ints, target: Words, horizon: Words | None, has_ids: bool
) -> Words:
    if horizon is not None:
        return timing.origins(series, target, horizon)
    group = groups(len(series), series, target)
    for row in np.flatnonzero(firsts(group)[group] != np.arange(len(group)))[: not has_ids]:
        raise InputError(
            f"{table.path}, line {cells.lines[row]}: this target time is forecast more than once. Say when each "
            "forecast was made, or of what, with --column time=NAME, horizon=NAME or series=NAME"
        )
    table.notes.add("each forecast is taken to be one step ahead; if not, give --column time=NAME or horizon=NAME")
    return target


def _as_written(times: Words, sample: Chunk, place: int) -> Any:
    """Target times for events: numbers if the table has numbers, and else dates or times in ISO 8601."""
    distinct, codes = np.unique(times, return_inverse=True)
    if is_number(next(filter(None, sample.texts(place)), "")):
        written = [int(it) if it.is_integer() else it for it in (distinct / 1e6).tolist()]
    else:
        unit: Any = "D" if not (distinct % _DAY).any() else "us" if (distinct % 1e6).any() else "s"
        written = np.datetime_as_string(distinct.astype("datetime64[us]"), unit, "UTC").tolist()
    return np.array(written, object)[codes]


def _reading_of(table: Table, columns: Columns, reading: Reading, added: list[str]) -> Reading:
    """How to read the table once it has the ``added`` columns, which have the roles of their names."""
    places = columns.places
    roles = {role: name for role, name in reading.columns.items() if role not in PANEL_ROLES}
    roles |= {role: table.names[at] for role, at in places.items() if role not in PANEL_ROLES and role != "output_type"}
    roles |= {role: f"({role})" for role in added if role != "advice"}
    changed = reading._replace(columns=roles, delay=None if "time" in added else reading.delay)
    used = [table.names[at] for at in (*columns.series, *places.values())]
    if columns.is_long:
        return changed._replace(use=["(advice)"], ignore=[name for name in reading.ignore if name in table.names])
    return changed._replace(ignore=[*reading.ignore, *used])
