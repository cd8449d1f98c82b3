"""The JSON codec: a batch of records, as the engine's columns.

Most records are *plain*: they hold only numbers, and have the same fields as the ones before them. So the codec keeps
a decoder for just those fields, and tries it first. Any other record is decoded by ``events.decoding``.
"""

import math
import struct
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice, repeat
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from hedgerow.errors import InputError
from hedgerow.events.base import milliseconds
from hedgerow.events.batches import Inputs
from hedgerow.events.columns import EXPERTS, NUMERIC_LABEL, Events, Experts
from hedgerow.events.config import Limits
from hedgerow.events.decoding import DECLINED, address_of, decode, plain_decoder, unknown_fields
from hedgerow.events.inputs import Kind, forecast_id
from hedgerow.events.parsed import JsonValues, Parsed

_QUESTION, _LABEL = int(Kind.QUESTION), int(Kind.LABEL)
_NOT_PLAIN = (*DECLINED, TypeError, struct.error)
_DEFAULTS = {"weight": 1.0, "revision": 0, "target": 0}
CHUNK = 512  # records between looks at what keeps coming
STREAK, MOST_NAMED = 32, 1024  # So many questions in a row with one set of up to so many experts get their own decoder.
_plain_decoder = lru_cache(maxsize=64)(plain_decoder)
_Firsts = dict[str | None, int]  # by tenant: the position of a group's first event


class _Habits:
    """What recent records have been like. It only decides which decoders are tried first, and never a result."""

    def __init__(self) -> None:
        self.experts: Experts | None = None
        self.ignored: dict[int, tuple[str, ...]] = {_QUESTION: (), _LABEL: ()}
        self.recent_experts = deque[Experts](maxlen=STREAK)
        self._last_ignored = dict(self.ignored)

    def note_ignored(self, kind: int, ignored: tuple[str, ...]) -> None:
        if ignored == self._last_ignored[kind] != self.ignored[kind]:
            self.ignored[kind] = _plain_decoder(kind, ignored, None)[1]
        self._last_ignored[kind] = ignored

    def review(self, questions: int, misses: int) -> None:
        """A decoder that keeps failing costs more than it saves."""
        if self.experts:
            self.experts = self.experts if 8 * misses <= questions else None
            self.recent_experts.clear()
        elif len(recent := list(self.recent_experts)) == STREAK:
            self.recent_experts.clear()
            if len(recent[0].names) <= MOST_NAMED and len({frozenset(it.names) for it in set(recent)}) == 1:
                self.experts = recent[0]


_habits = _Habits()


def decode_batch(inputs: Inputs, limits: Limits) -> Events:
    """An event that is refused stays in the batch, as its ``InputError``."""
    values = inputs.values.values if isinstance(inputs.values, JsonValues) else inputs.values
    batch, records = _Batch(limits), enumerate(zip(inputs.kinds, values, strict=True))
    for _ in range(0, len(inputs.kinds), CHUNK):
        batch.add_all(islice(records, CHUNK))
    return batch.columns(inputs)


class _Batch:
    def __init__(self, limits: Limits) -> None:
        # For each event: the position of its group's first, its id and its numbers. One list spares the collector.
        self._cells: list[Any] = []
        self._firsts: dict[tuple[str, ...], dict[Experts | None, _Firsts]] = defaultdict(lambda: defaultdict(dict))
        self._limits = limits
        self._objects: dict[int, Any] = {}
        self._echoes: dict[int, dict[str, Any]] = {}
        self._optional: dict[str, dict[int, Any]] = {}

    def add_all(self, records: Iterable[tuple[int, tuple[int, Any]]]) -> None:
        add, most, expected, hits, misses = self._cells.extend, self._limits.event_bytes, _habits.experts, 0, 0
        decode_label, ignored = _plain_decoder(_LABEL, _habits.ignored[_LABEL], None)
        labellers, pack_label = self._firsts[ignored][NUMERIC_LABEL], NUMERIC_LABEL.pack
        decode_any, ignored = _plain_decoder(_QUESTION, _habits.ignored[_QUESTION], None)
        firsts, note = self._firsts[ignored], _habits.recent_experts.append
        if expected:
            decode_expected, askers = _plain_decoder(_QUESTION, ignored, expected.names)[0], firsts[expected]
        parsed = self._firsts[()]
        for position, (kind, value) in records:
            if type(value) is Parsed:
                add((parsed[value.experts].setdefault(value.tenant, position), value.id, value.numbers))
                continue
            try:
                if kind == _LABEL and len(value) <= most:
                    event = decode_label(value)
                    add((labellers.setdefault(event.tenant, position), event.id, pack_label(event.label)))
                    continue
                if kind == _QUESTION and len(value) <= most:
                    if expected:
                        try:
                            event, hits = decode_expected(value), hits + 1
                            numbers = expected.pack(*astuple(event.advice))
                            add((askers.setdefault(event.tenant, position), event.id, numbers))
                            continue
                        except DECLINED:
                            misses += 1
                    event = decode_any(value)
                    note(experts := EXPERTS[tuple(event.advice)])
                    numbers = experts.pack(*event.advice.values())
                    add((firsts[experts].setdefault(event.tenant, position), event.id, numbers))
                    continue
            except _NOT_PLAIN:
                pass
            self._add_object(position, kind, value)
        _habits.review(hits + misses, misses)

    def columns(self, inputs: Inputs) -> Events:
        firsts, ids, numbers = self._cells[0::3], self._cells[1::3], self._cells[2::3]
        groups, starts = list[Any](), list[int]()
        for ignored, by_experts in self._firsts.items():
            for experts, tenants in by_experts.items():
                groups += zip(tenants, repeat(experts), repeat(ignored))
                starts += tenants.values()
        count, group = len(ids), np.empty(len(ids), np.int64)
        group[starts] = np.arange(len(groups))
        sizes = np.fromiter(map(len, numbers), np.int64, count)
        optional = {name: np.full(count, _DEFAULTS[name]) for name in self._optional}
        for name, given in self._optional.items():
            optional[name][list(given)] = list(given.values())
        return Events(
            inputs=inputs,
            groups=groups,
            group=group[np.fromiter(firsts, np.int64, count)],
            kinds=np.asarray(inputs.kinds, np.int64),
            times=np.asarray(inputs.times, np.int64),
            ids=list(map(str, ids)),
            starts=(sizes.cumsum() - sizes) >> 3,
            numbers=np.frombuffer(bytearray().join(numbers), np.float64),
            optional=optional,
            objects=self._objects,
            echoes=self._echoes,
        )

    def _add_object(self, position: int, kind: int, value: bytes | None) -> None:
        experts, numbers = None, b""
        try:
            event, exact = decode(kind, value, self._limits)
        except InputError as error:
            self._objects[position] = error.with_traceback(None)
            self._cells += self._firsts[()][None].setdefault(address_of(value)[0], position), "", numbers
            return
        id = event.id
        self._objects[position], ignored = event, () if exact else unknown_fields(kind, value or b"")
        if kind == _QUESTION:
            self._note_question(position, event)
            experts, numbers = _numeric_advice(event)
        elif kind == _LABEL:
            self._note("revision", position, event.revision)
            if event.id is None:  # A truth, which its receipt names as it would a question.
                id = forecast_id(event.series, event.target_time)
            elif isinstance(event.label, int | float):
                experts, numbers = NUMERIC_LABEL, NUMERIC_LABEL.pack(event.label)
        if experts:
            _habits.note_ignored(kind, ignored)
        self._cells += self._firsts[ignored][experts].setdefault(event.tenant, position), id, numbers

    def _note_question(self, position: int, event: Any) -> None:
        self._note("weight", position, event.weight)
        if event.target_time is not None:
            self._note("target", position, milliseconds(event.target_time))
            self._echoes[position] = {"target_time": event.target_time}
        for name in ("series", "horizon"):
            if (value := getattr(event, name)) is not None:
                self._echoes.setdefault(position, {})[name] = value
        if event.meta is not None:
            self._echoes.setdefault(position, {})["meta"] = msgspec.Raw(msgspec.json.encode(event.meta))

    def _note(self, column: str, position: int, value: Any) -> None:
        if value is not None:
            self._optional.setdefault(column, {})[position] = value


def _numeric_advice(question: Any) -> tuple[Experts | None, bytes]:
    if question.advice and question.features is question.instance is question.series is question.horizon is None:
        values = [math.nan if value is None else value for value in question.advice.values()]
        if all(isinstance(value, int | float) for value in values):
            experts = EXPERTS[tuple(question.advice)]
            return experts, experts.pack(*values)
    return None, b""
