"""A file of events, one on each line, in their order of arrival."""

import codecs
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.batches import Inputs
from hedgerow.events.decoding import DECLINED
from hedgerow.events.inputs import Kind, kind_of
from hedgerow.jit import Ints
from hedgerow.replay.batches import Reading, Source
from hedgerow.tables.files import open_bytes, translated
from hedgerow.tables.times import from_epoch, parse_time

BLOCK = 2**20
LONGEST_LINE = 2**26

Event = tuple[int, bytes, str, int, int]  # its kind, its JSON, its tenant, its line and its time
_outline = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_ABSENT = msgspec.Raw()


class _Usual(msgspec.Struct, gc=False):
    """A question or a label that names its tenant and has no time. A block of these needs no closer look."""

    tenant: str
    advice: msgspec.Raw = _ABSENT
    features: msgspec.Raw = _ABSENT
    instance: msgspec.Raw = _ABSENT
    label: msgspec.Raw = _ABSENT
    losses: msgspec.Raw = _ABSENT
    loss: msgspec.Raw = _ABSENT
    reward: msgspec.Raw = _ABSENT
    action: None = None
    pages: None = None
    time: msgspec.Raw = _ABSENT


_usual = msgspec.json.Decoder(_Usual).decode


@dataclass
class EventBatch:
    name: str
    kinds: Ints
    values: list[bytes]
    tenants: list[str]
    lines: Ints
    times: Ints
    rounds = None

    def inputs(self) -> Inputs:
        return Inputs(
            self.kinds.tolist(), self.values, self.times.tolist(), lambda at: (self.name, 0, int(self.lines[at]))
        )

    def cut(self, start: int, stop: int) -> "EventBatch":
        part = slice(start, stop)
        return EventBatch(
            self.name, self.kinds[part], self.values[part], self.tenants[part], self.lines[part], self.times[part]
        )


class JsonLines(Source):
    """An event may carry a ``time``. With a delay, each label is held back for that many more questions."""

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path)
        self._reading, self._time, self._asked = reading, 0, 0
        self._held: deque[tuple[int, Event]] = deque()
        self._kinds: dict[tuple[str, ...], int] = {}

    def batches(self, advance: Callable[[float], None]) -> Iterator[EventBatch]:
        first = 1
        for lines in self._blocks(advance):
            if delay := self._reading.delay:
                batch = self._batch(self._delayed(self._events(lines, first), delay))
            else:
                batch = self._usual_batch(lines, first) or self._batch(self._events(lines, first))
            first += len(lines)
            if batch.values:
                yield batch
        if self._held:
            yield self._batch([(*event[:4], self._time) for _, event in self._held])

    def _blocks(self, advance: Callable[[float], None]) -> Iterator[list[bytes]]:
        with translated(self.path):
            stream, file = open_bytes(self.path)
            rest, told = stream.read(3).removeprefix(codecs.BOM_UTF8), 0
            while block := stream.read(BLOCK):
                lines = (rest + block).splitlines(keepends=True)
                rest = lines.pop()
                if len(rest) > LONGEST_LINE:
                    raise InputError(f"{self.path} has a line of more than {LONGEST_LINE} bytes", "limit")
                advance(file.tell() - told)
                told = file.tell()
                yield lines
            yield rest.splitlines()

    def _usual_batch(self, lines: list[bytes], first: int) -> EventBatch | None:
        try:
            events = list(map(_usual, lines))
        except DECLINED:
            return None
        asks = np.array([bool(it.advice or it.features or it.instance) for it in events], bool)
        tells = np.array([bool(it.label or it.losses or it.loss or it.reward) for it in events], bool)
        if (asks & tells).any() or any(it.time for it in events):
            return None
        kinds, tenants = np.where(tells, Kind.LABEL, Kind.QUESTION), [it.tenant for it in events]
        numbers = np.arange(first, first + len(lines))
        return EventBatch(self.path.name, kinds, lines, tenants, numbers, np.full(len(lines), self._time))

    def _events(self, lines: list[bytes], first: int) -> list[Event]:
        """A line that is not JSON is left for the engine to refuse, in its own words."""
        events: list[Event] = []
        names: dict[bytes, str] = {}
        for line, text in enumerate(lines, first):
            if not (value := text.strip()):
                continue
            try:
                fields = _outline(value)
            except DECLINED:
                events.append((Kind.QUESTION, value, "", line, self._time))
                continue
            try:
                if (kind := self._kinds.get(keys := tuple(fields))) is None:
                    kind = self._kind_of(keys, fields)
            except InputError as error:
                self.faults.append((line, str(error)))
                continue
            if "tenant" not in fields and self._reading.tenant:
                fields["tenant"] = msgspec.Raw(msgspec.json.encode(self._reading.tenant))
            if (tenant := names.get(written := bytes(fields.get("tenant", b"")))) is None:
                tenant = names[written] = name if isinstance(name := _value_of(written), str) else ""
            if "time" in fields:
                self._keep_time(_value_of(fields.pop("time")))  # It is the file's field, and not the event's.
            if tuple(fields) != keys:
                value = msgspec.json.encode(fields)
            events.append((kind, value, tenant, line, self._time))
        return events

    def _kind_of(self, keys: tuple[str, ...], fields: dict[str, msgspec.Raw]) -> int:
        """Exports from a database give every field on every line, as null."""
        try:
            kind = int(kind_of(fields))
        except InputError:
            return int(kind_of({key: value for key, value in fields.items() if bytes(value) != b"null"}))
        if len(self._kinds) < 1000:
            self._kinds[keys] = kind
        return kind

    def _keep_time(self, value: Any) -> None:
        try:
            time = parse_time(value, self._reading.day_first) if isinstance(value, str) else from_epoch(float(value))
        except (ValueError, TypeError, OverflowError):
            time = math.nan
        if math.isnan(time):
            self.notes.add("some events have a `time` that is no date or number; each took that of the event before it")
        else:
            self._time = int(time // 1000)

    def _delayed(self, events: list[Event], delay: int) -> list[Event]:
        order = []
        for event in events:
            if event[0] == Kind.LABEL:
                self._held.append((self._asked + delay, event))
                continue
            order.append(event)
            self._asked += event[0] == Kind.QUESTION
            while self._held and self._held[0][0] <= self._asked:
                order.append((*self._held.popleft()[1][:4], event[4]))
        return order

    def _batch(self, events: list[Event]) -> EventBatch:
        kinds, values, tenants, lines, times = ([event[item] for event in events] for item in range(5))
        return EventBatch(self.path.name, np.array(kinds), values, tenants, np.array(lines), np.array(times))  # type: ignore[arg-type]


def _value_of(text: bytes | msgspec.Raw) -> Any:
    try:
        return msgspec.json.decode(text)
    except DECLINED:
        return None
