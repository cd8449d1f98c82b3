"""A table as a stream of questions and labels."""

import math
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from hedgerow.errors import InputError
from hedgerow.jit import Ints, Words
from hedgerow.replay.batches import DEFAULT_TENANT, TICK, Reading, SettingsFor, Source
from hedgerow.replay.cells import read_cells
from hedgerow.replay.roles import find_roles, place_of
from hedgerow.replay.rows import Names, RowBatch, Rows, join_rows
from hedgerow.replay.schedule import in_arrival_order
from hedgerow.replay.sorting import sorted_chunks
from hedgerow.tables import Chunk, Table
from hedgerow.tables.notes import lookalikes
from hedgerow.tables.times import day_first_of, to_times

KEY_STRIDE = 64  # One time in this many is kept, to plan a sort.
ROWS_PER_TENANT, MOST_CELLS = 16, 2**23  # in a batch of numbers
ROW_CELLS = 64  # what a row takes on its way through the engine, besides its advice


class TableSource(Source):
    """Questions come in the order of the rows. They are sorted by time if labels have times, or the newest is first."""

    def __init__(self, table: Table, reading: Reading, settings_for: SettingsFor) -> None:
        self._table, path = table, table.path
        super().__init__(path, table.notes)
        self._reading, self._day_first = reading, reading.day_first
        self._roles = roles = find_roles(table, reading, settings_for(first_tenant(table, reading)))
        self._places = places = roles.places
        if not (roles.inputs or roles.form == "instance" or roles.arms is not None):
            hint = " For classes or rankings, give --set task=classes or task=ranking." if "text" in table.kinds else ""
            raise InputError(
                f"{path} has no column for an expert. {'; '.join(self.notes[:5])}.{hint}".removesuffix(" .")
            )
        self.distinct, self.one_tenant = "id" not in places, "tenant" not in places
        self._timed = "label_time" in places and reading.delay is None
        if "label_time" in places and not self._timed:
            self.notes.add("--delay takes the place of the column `label_time`")
        if reading.sort and "time" not in places:
            raise InputError(f"{path} has no column `time` to sort by: name it with --column time=NAME")
        if "revision" in places and not (self._timed and "id" in places):
            raise InputError(f"{path} has revisions, which need the columns `id` and `label_time`, and no --delay")
        self.notes += lookalikes("columns", roles.inputs)
        self.notes += lookalikes("actions", roles.arms or ())
        self._names = Names(path.name, [], list(roles.inputs), reading.id_prefix)
        self._codes: dict[str, int] = {}
        self._sorts = self._timed or reading.sort
        self._look_at_times()
        if reading.pace and "time" not in places:
            self.paced_delay = reading.delay or 0
            self.notes.add("the table has no times, so waits count in rows: see --delay")

    def batches(self, advance: Callable[[float], None]) -> Iterator[RowBatch]:
        delay = None if self._timed else self._reading.delay or 0
        return in_arrival_order(self._joined(self._rows(self._chunks(advance))), self._names, delay)

    def _joined(self, chunks: Iterator[Rows]) -> Iterator[Rows]:
        """A batch costs something for each tenant in it, so where tenants are many it gets more rows."""
        parts, size = [], 0
        for rows in chunks:
            parts.append(rows)
            size += rows.size
            most = 0 if rows.questions.dtype == object else MOST_CELLS // (len(self._names.experts) + ROW_CELLS)
            if size >= min(ROWS_PER_TENANT * len(self._names.tenants), most):
                yield join_rows(parts)
                parts, size = [], 0
        if parts:
            yield join_rows(parts)

    def _look_at_times(self) -> None:
        """Settle how dates are written. Times that decide nothing may be unreadable, and are then done without."""
        if "time" not in self._places:
            return
        sample = self._table.sample
        places = [self._places[role] for role in (("time", "label_time") if self._timed else ("time",))]
        if self._day_first is None:
            self._day_first = day_first_of(self._table, places)
        for place in places:
            times, faults = to_times(sample, place, self._day_first)
            if len(faults) > np.isfinite(times).sum():
                line, fault = next(iter(faults.items()))
                if self._sorts:
                    raise InputError(f"{self.path}, line {line}: {fault}")
                self.notes.add(f"the times are not used: on line {line}, {fault}")
                del self._places["time"]
                return
        if 20_000e6 < np.fmin.reduce(times) < 80_000e6 and (times % 1e6).any():
            self.notes.add("times are read as seconds; if they are a spreadsheet's days, save them as dates")
        if not self._sorts:
            steps = np.diff(times[np.isfinite(times)])
            self._sorts = bool((steps <= 0).all() and (steps < 0).sum() > 1)

    def _chunks(self, advance: Callable[[float], None]) -> Iterator[Chunk]:
        if not self._sorts:
            return self._table.chunks(True, advance)
        keys, size, rising, last = [], 0, True, -math.inf
        for chunk in self._table.chunks(True, lambda done: advance(done / 4)):
            times = np.concatenate([[last], (key := self._key(chunk))[np.isfinite(key)]])
            rising, last = rising and bool((np.diff(times) >= 0).all()), times[-1]
            keys.append(times[::KEY_STRIDE].copy())
            size += chunk.cells.nbytes
        chunks = self._table.chunks(True, lambda done: advance(3 * done / 4))
        if rising:
            return chunks
        self.notes.add("the rows are not in the order of `time`, so they were sorted by it")
        return sorted_chunks(chunks, self._key, np.concatenate(keys), size)

    def _key(self, chunk: Chunk) -> Words:
        return to_times(chunk, self._places["time"], self._day_first)[0]

    def _rows(self, chunks: Iterator[Chunk]) -> Iterator[Rows]:
        done = 0
        for chunk in chunks:
            if len(chunk):
                numbers = np.arange(done, done := done + len(chunk))
                ids = self._ids(chunk) if "id" in self._places else numbers
                questions, labels, labelled, weights = read_cells(chunk, self._roles)
                tenant = self._tenants(chunk)
                times = self._times(chunk, tenant, labelled) if self.paced_delay is None else _ticks(numbers)
                rows = Rows(numbers, chunk.lines, tenant, ids, questions, labels, labelled, weights, *times)
            self.faults += sorted(chunk.faults.items())
            if len(chunk):
                yield rows.take(~np.isin(chunk.lines, list(chunk.faults))) if chunk.faults else rows

    def _ids(self, chunk: Chunk) -> np.ndarray:
        place = self._places["id"]
        ids, texts = np.array(chunk.texts(place), object), chunk.strings(place)
        for line in chunk.lines[ids == ""].tolist():
            chunk.fault(line, "the id is empty")
        for row in _matching(texts, r"^[0-9](\.[0-9]+)?[Ee]\+[0-9]+$")[:1]:
            lost = "looks like a long number whose last digits were lost on saving, so different ids may now be equal"
            chunk.note(place, "rounded", f"{ids[row]!r} on line {chunk.lines[row]} {lost}")
        odd = _matching(texts, "[^0-9]")
        if 0 < len(odd) <= len(ids) // 4:
            what = f"{ids[odd[0]][:60]!r} on line {chunk.lines[odd[0]]} is no whole number, unlike most ids"
            chunk.note(place, "stray", f"{what}, and is taken as it stands")
        return ids

    def _tenants(self, chunk: Chunk) -> Ints:
        given = self._reading.tenant
        if "tenant" not in self._places:
            names, places = [given or DEFAULT_TENANT], np.zeros(len(chunk), np.int64)
        else:
            names, places = chunk.codes(self._places["tenant"])
        if "" in names and not given:
            for line in chunk.lines[np.isin(places, [at for at, name in enumerate(names) if not name])].tolist():
                chunk.fault(line, "the tenant is empty: fill it in, or give --tenant")
        names = [unicodedata.normalize("NFC", name) or given or "" for name in names]
        for name in names:
            if self._codes.setdefault(name, len(self._codes)) == len(self._names.tenants):
                self._names.tenants.append(name)
        return np.array([self._codes[name] for name in names])[places]

    def _times(self, chunk: Chunk, tenant: Ints, labelled: np.ndarray) -> tuple[Words, Words]:
        places, unknown = self._places, np.full(len(chunk), math.nan)
        if "time" not in places:
            return unknown, unknown
        times, faults = to_times(chunk, places["time"], self._day_first)
        if not self._sorts:
            if ((np.diff(times) < 0) & (np.diff(tenant) == 0)).any():
                self.notes.add(
                    "`time` goes backwards in places, and the rows were taken as they stand; --sort sorts them"
                )
            return times, unknown
        for line in chunk.lines[np.isnan(times)].tolist():
            chunk.fault(line, faults.get(line, "the time is empty"))
        if not self._timed:
            return times, unknown
        label_times, faults = to_times(chunk, places["label_time"], self._day_first)
        for line, fault in faults.items():
            chunk.fault(line, fault)
        delays = (label_times - times)[labelled]
        self.longest_delay = np.fmax.reduce(delays / 1e6, initial=self.longest_delay)
        if (delays < 0).any():
            self.notes.add("some labels have a `label_time` before their `time`; each landed just after its question")
        if (labelled & np.isnan(label_times) & ~np.isin(chunk.lines, list(chunk.faults))).any():
            self.notes.add("some labels have no `label_time`; they landed at the end")
        return times, np.where(np.isnan(label_times), math.inf, label_times)


def first_tenant(table: Table, reading: Reading) -> str:
    """Its settings decide how the table is read."""
    place = place_of(table, reading.columns["tenant"]) if "tenant" in reading.columns else table.find("tenant")
    if "tenant" not in reading.columns and place in map(table.find, (*reading.ignore, *reading.columns.values())):
        place = None
    first = None if place is None else next(filter(None, table.sample.texts(place)), None)
    return first or reading.tenant or DEFAULT_TENANT


def check_has_rows(table: Table) -> None:
    if not len(table.sample):
        faults = [f": on line {line}, {fault}" for line, fault in table.sample.faults.items()]
        raise InputError(f"{table.path} has a header but no rows{''.join(faults[:1])}")


def _ticks(numbers: Ints) -> tuple[Words, Words]:
    return numbers.astype(np.float64) * (TICK * 1000), np.full(len(numbers), math.nan)


def _matching(texts: Any, pattern: str) -> list[int]:
    return pc.indices_nonzero(pc.match_substring_regex(texts, pattern)).to_pylist()
