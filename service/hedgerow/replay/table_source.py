"""A table as a stream of questions and labels."""

import math
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from hedgerow.errors import InputError
from hedgerow.jit import Ints, Words
from hedgerow.replay.batches import DEFAULT_TENANT, Reading, SettingsFor, Source
from hedgerow.replay.cells import read_cells
from hedgerow.replay.roles import find_roles
from hedgerow.replay.rows import Names, RowBatch, Rows
from hedgerow.replay.schedule import in_arrival_order
from hedgerow.replay.sorting import sorted_chunks
from hedgerow.tables import Chunk, open_table
from hedgerow.tables.layout import plain_name
from hedgerow.tables.times import day_first_in, to_times

KEY_STRIDE = 64  # One time in this many is kept, to plan a sort.


class TableSource(Source):
    """Questions come in the order of the rows. They are sorted by time if labels have times, or the newest is first."""

    def __init__(self, path: Path, reading: Reading, settings_for: SettingsFor) -> None:
        self._table = table = open_table(path, plain_name(reading.label))
        super().__init__(path, table.notes)
        if not len(table.sample):
            faults = [f": on line {line}, {fault}" for line, fault in table.sample.faults.items()]
            raise InputError(f"{path} has a header but no rows{''.join(faults[:1])}")
        self._reading, self._day_first, place = reading, reading.day_first, table.find("tenant")
        first = next(filter(None, table.sample.texts(place)), None) if place is not None else None
        self._roles = roles = find_roles(table, reading, settings_for(first or reading.tenant or DEFAULT_TENANT))
        self.notes += roles.notes
        if not (roles.inputs or roles.form == "instance" or roles.losses):
            hint = " For classes or rankings, give --set task=classes or task=ranking." if "text" in table.kinds else ""
            raise InputError(
                f"{path} has no column for an expert. {'; '.join(roles.notes[:5])}.{hint}".removesuffix(" .")
            )
        self.distinct, self.one_tenant = roles.id is None, roles.tenant is None
        self._timed = roles.label_time is not None and reading.delay is None
        if roles.label_time is not None and not self._timed:
            self.note("--delay takes the place of the column `label_time`")
        if reading.sort and roles.time is None:
            raise InputError(f"{path} has no column `time` to sort by")
        self._names = Names(path.name, [], list(roles.inputs), reading.id_prefix)
        self._codes: dict[str, int] = {}
        self._sorts = self._timed or reading.sort
        self._look_at_times()

    def batches(self, advance: Callable[[float], None]) -> Iterator[RowBatch]:
        delay = None if self._timed else self._reading.delay or 0
        return in_arrival_order(self._rows(self._chunks(advance)), self._names, delay)

    def _look_at_times(self) -> None:
        """Settle how dates are written. Times that decide nothing may be unreadable, and are then done without."""
        roles, sample = self._roles, self._table.sample
        if roles.time is None:
            return
        places = [roles.time, *([roles.label_time] if self._timed and roles.label_time is not None else [])]
        if self._day_first is None and any("--day-first" in fault for fault in self._faults_in(sample, places)):
            signs = (day_first_in(chunk, at) for chunk in self._table.chunks(lenient=True) for at in places)
            self._day_first = next((sign for sign in signs if sign is not None), None)
        for place in places:
            times, faults = to_times(sample, place, self._day_first)
            if len(faults) > np.isfinite(times).sum():
                line, fault = next(iter(faults.items()))
                if self._sorts:
                    raise InputError(f"{self.path}, line {line}: {fault}")
                self.note(f"the times are not used: on line {line}, {fault}")
                roles.time = None
                return
        if self._timed and 20_000e6 < times.min() < 80_000e6 and (times % 1e6).any():
            self.note("times are read as seconds; if they are a spreadsheet's days, save them as dates for true delays")
        if not self._sorts:
            steps = np.diff(times[np.isfinite(times)])
            self._sorts = bool((steps <= 0).all() and (steps < 0).sum() > 1)

    def _faults_in(self, chunk: Chunk, places: list[int]) -> list[str]:
        return [fault for place in places for fault in to_times(chunk, place, None)[1].values()]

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
        self.note("the rows are not in the order of `time`, so they were sorted by it")
        return sorted_chunks(chunks, self._key, np.concatenate(keys), size)

    def _key(self, chunk: Chunk) -> Words:
        return to_times(chunk, self._roles.time or 0, self._day_first)[0]

    def _rows(self, chunks: Iterator[Chunk]) -> Iterator[Rows]:
        done = 0
        for chunk in chunks:
            if len(chunk):
                numbers = np.arange(done, done := done + len(chunk))
                ids = numbers if self._roles.id is None else np.array(chunk.texts(self._roles.id), object)
                questions, labels, labelled = read_cells(chunk, self._roles)
                tenant = self._tenants(chunk)
                rows = Rows(
                    numbers,
                    chunk.lines,
                    tenant,
                    ids,
                    questions,
                    labels,
                    labelled,
                    *self._times(chunk, tenant, labelled),
                )
                if self._roles.id is not None:
                    for line in chunk.lines[ids == ""].tolist():
                        chunk.fault(line, "the id is empty")
            self.faults += sorted(chunk.faults.items())
            if len(chunk):
                yield rows.take(~np.isin(chunk.lines, list(chunk.faults))) if chunk.faults else rows

    def _tenants(self, chunk: Chunk) -> Ints:
        given = self._reading.tenant
        if self._roles.tenant is None:
            names, places = [given or DEFAULT_TENANT], np.zeros(len(chunk), np.int64)
        else:
            names, places = chunk.codes(self._roles.tenant)
        if "" in names and not given:
            for line in chunk.lines[np.isin(places, [at for at, name in enumerate(names) if not name])].tolist():
                chunk.fault(line, "the tenant is empty: fill it in, or give --tenant")
        names = [unicodedata.normalize("NFC", name) or given or "" for name in names]
        for name in names:
            if self._codes.setdefault(name, len(self._codes)) == len(self._names.tenants):
                self._names.tenants.append(name)
        return np.array([self._codes[name] for name in names])[places]

    def _times(self, chunk: Chunk, tenant: Ints, labelled: np.ndarray) -> tuple[Words, Words]:
        roles, unknown = self._roles, np.full(len(chunk), math.nan)
        if roles.time is None:
            return unknown, unknown
        times, faults = to_times(chunk, roles.time, self._day_first)
        if not self._sorts:
            if ((np.diff(times) < 0) & (np.diff(tenant) == 0)).any():
                self.note("`time` goes backwards in places, and the rows were taken as they stand; --sort sorts them")
            return times, unknown
        for line in chunk.lines[np.isnan(times)].tolist():
            chunk.fault(line, faults.get(line, "the time is empty"))
        if not self._timed or roles.label_time is None:
            return times, unknown
        label_times, faults = to_times(chunk, roles.label_time, self._day_first)
        for line, fault in faults.items():
            chunk.fault(line, fault)
        delays = (label_times - times)[labelled]
        self.longest_delay = np.fmax.reduce(delays / 1e6, initial=self.longest_delay)
        if (delays < 0).any():
            self.note("some labels have a `label_time` before their `time`; each landed just after its question")
        if (labelled & np.isnan(label_times) & ~np.isin(chunk.lines, list(chunk.faults))).any():
            self.note("some labels have no `label_time`; they landed at the end")
        return times, np.where(np.isnan(label_times), math.inf, label_times)
