"""The JSON codec: a batch of records, as the engine's columns.

Most records are *plain*: they hold only numbers, and have the same fields as the ones before them. So the codec first
tries a decoder for just those fields, which ``events.habits`` chooses. Any other record is decoded by
``events.decoding``. Each record is parsed alone, so that none depends on its neighbours.
"""

import math
import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from hedgerow.errors import InputError
from hedgerow.events.base import milliseconds
from hedgerow.events.batches import Inputs
from hedgerow.events.columns import ABSENT, EXPERTS, NUMERIC_LABEL, Events, Experts
from hedgerow.events.config import Limits
from hedgerow.events.decoding import DECLINED, address_of, decode, plain_decoder, unknown_fields
from hedgerow.events.habits import Habits
from hedgerow.events.inputs import Kind, forecast_id
from hedgerow.events.parsed import JsonValues, Parsed

_QUESTION, _LABEL = int(Kind.QUESTION), int(Kind.LABEL)
_DEFAULTS = {"weight": 1.0, "revision": 0, "target": 0}
_NUMERIC = {float, int, bool, type(None)}
CHUNK = 512  # records between looks at what keeps coming
TRIAL = 8  # records of a chunk on which a decoder is tried
_Members = dict[str | None, int]  # by tenant: the position of one event of its group
_habits = Habits()


def decode_batch(inputs: Inputs, limits: Limits) -> Events:
    """An event that is refused stays in the batch, as its ``InputError``."""
    batch, positions = _Batch(inputs, limits), range(len(inputs.kinds))
    for start in positions[::CHUNK]:
        batch.add_all(positions[start : start + CHUNK])
    return batch.columns()


class _Batch:
    """Each plain shape has a loop of its own, which returns the positions of the records that it declines."""

    def __init__(self, inputs: Inputs, limits: Limits) -> None:
        self._inputs, self._limits, count = inputs, limits, len(inputs.kinds)
        self._kinds = np.asarray(inputs.kinds, np.int64)
        self._values: Sequence[Any] = inputs.values.values if isinstance(inputs.values, JsonValues) else inputs.values
        self._groups: dict[tuple[str, ...], dict[Experts | None, _Members]] = defaultdict(lambda: defaultdict(dict))
        # By position. An event's leader is the position that stands for its group.
        self._leaders, self._ids, self._numbers = [0] * count, [""] * count, [b""] * count
        self._objects: dict[int, Any] = {}
        self._echoes: dict[int, dict[str, Any]] = {}
        self._optional: dict[str, dict[int, Any]] = {}

    def add_all(self, positions: range) -> None:
        values, most = self._values, self._limits.event_bytes
        questions, labels, others, question_bytes = [], [], [], 0
        kinds = self._kinds[positions.start : positions.stop].tolist()
        for position, kind in enumerate(kinds, positions.start):
            value = values[position]
            if type(value) is Parsed:
                self._add(position, value, value.experts, value.numbers)
            elif not value or len(value) > most:
                others.append(position)
            elif kind == _LABEL:
                labels.append(position)
            elif kind == _QUESTION:
                questions.append(position)
                question_bytes += len(value)
            else:
                others.append(position)
        if labels:
            others += _unless_hopeless(self._add_labels, labels)
        if questions:
            missed = self._add_expected(questions, _habits.experts) if _habits.experts else questions
            if missed:
                others += _unless_hopeless(self._add_questions, missed)
            _habits.review(len(questions), len(missed), question_bytes)
        for position in sorted(others):
            self._add_object(position, kinds[position - positions.start], values[position])

    def columns(self) -> Events:
        groups: list[Any] = []
        leaders: list[int] = []
        sizes: list[int] = []
        for ignored, by_experts in self._groups.items():
            for experts, members in by_experts.items():
                groups += zip(members, repeat(experts), repeat(ignored))
                leaders += members.values()
                sizes += repeat(len(experts.names) if experts else 0, len(members))
        led = np.empty(len(self._ids), np.int64)
        led.put(_integers(leaders), np.arange(len(groups)))
        group = led.take(_integers(self._leaders))
        size = _integers(sizes).take(group)
        optional = {name: np.full(len(group), _DEFAULTS[name]) for name in self._optional}
        for name, given in self._optional.items():
            optional[name][list(given)] = list(given.values())
        return Events(
            inputs=self._inputs,
            groups=groups,
            group=group,
            kinds=self._kinds,
            times=np.asarray(self._inputs.times, np.int64),
            ids=self._ids,
            starts=size.cumsum() - size,
            numbers=np.frombuffer(bytearray().join(self._numbers), np.float64),
            optional=optional,
            objects=self._objects,
            echoes=self._echoes,
        )

    def _add_labels(self, positions: list[int]) -> list[int]:
        values, leaders, ids, numbers, declined = self._values, self._leaders, self._ids, self._numbers, []
        decoder, ignored = plain_decoder(_LABEL, _habits.ignored[_LABEL], None)
        members, pack = self._groups[ignored][NUMERIC_LABEL], NUMERIC_LABEL.pack
        for position in positions:
            try:
                event = decoder(values[position])
            except DECLINED:
                declined.append(position)
                continue
            leaders[position] = members.setdefault(event.tenant, position)
            ids[position], numbers[position] = f"{event.id}", pack(event.label)
        return declined

    def _add_expected(self, positions: list[int], experts: Experts) -> list[int]:
        """Questions whose advice is from some or all of these experts. It needs no dict, and no look at the names."""
        values, leaders, ids, numbers, declined = self._values, self._leaders, self._ids, self._numbers, []
        decoder, ignored = plain_decoder(_QUESTION, _habits.ignored[_QUESTION], experts.names)
        members, pack, nobody = self._groups[ignored][experts], experts.pack, ABSENT * len(experts.names)
        for position in positions:
            try:
                event = decoder(values[position])
                packed = pack(*astuple(event.advice))
            except DECLINED:
                packed = nobody
            except struct.error:
                packed = _pack_with_nulls(experts, astuple(event.advice))
            if packed == nobody:
                declined.append(position)
                continue
            leaders[position] = members.setdefault(event.tenant, position)
            ids[position], numbers[position] = f"{event.id}", packed
        return declined

    def _add_questions(self, positions: list[int]) -> list[int]:
        """Questions with numbers from any experts."""
        values, leaders, ids, numbers, declined = self._values, self._leaders, self._ids, self._numbers, []
        decoder, ignored = plain_decoder(_QUESTION, _habits.ignored[_QUESTION], None)
        groups, note = self._groups[ignored], _habits.recent_experts.append
        for position in positions:
            try:
                event = decoder(values[position])
                note(experts := EXPERTS[tuple(event.advice)])
                packed = experts.pack(*event.advice.values())
            except DECLINED:
                declined.append(position)
                continue
            except struct.error:
                packed = _pack_with_nulls(experts, event.advice.values())
            leaders[position] = groups[experts].setdefault(event.tenant, position)
            ids[position], numbers[position] = f"{event.id}", packed
        return declined

    def _add(
        self, position: int, event: Any, experts: Experts | None, numbers: bytes, ignored: tuple[str, ...] = ()
    ) -> None:
        self._leaders[position] = self._groups[ignored][experts].setdefault(event.tenant, position)
        self._ids[position], self._numbers[position] = f"{event.id}", numbers

    def _add_object(self, position: int, kind: int, value: bytes | None) -> None:
        experts, numbers = None, b""
        try:
            event, exact = decode(kind, value, self._limits)
        except InputError as error:
            self._objects[position] = error.with_traceback(None)
            self._leaders[position] = self._groups[()][None].setdefault(address_of(value)[0], position)
            return
        self._objects[position], ignored = event, () if exact else unknown_fields(kind, value or b"")
        if kind == _QUESTION:
            self._note_question(position, event)
            experts, numbers = _numeric_advice(event)
        elif kind == _LABEL:
            self._note("revision", position, event.revision)
            if event.id is not None and isinstance(event.label, int | float):
                experts, numbers = NUMERIC_LABEL, NUMERIC_LABEL.pack(event.label)
        if experts:
            _habits.note_ignored(kind, ignored)
        self._add(position, event, experts, numbers, ignored)
        if kind == _LABEL and event.id is None:  # A truth, which its receipt names as it would a question.
            self._ids[position] = forecast_id(event.series, event.target_time)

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


def _unless_hopeless(add: Callable[[list[int]], list[int]], positions: list[int]) -> list[int]:
    """Those that ``add`` declines. To decline takes longer than to decode, so if the first few fail, all do."""
    declined, rest = add(positions[:TRIAL]), positions[TRIAL:]
    return declined + (add(rest) if rest and len(declined) < TRIAL else rest)


def _integers(values: list[int]) -> NDArray[np.int64]:
    return np.fromiter(values, np.int64, len(values))


def _numeric_advice(question: Any) -> tuple[Experts | None, bytes]:
    only_advice = question.features is question.instance is question.series is question.horizon is None
    if only_advice and question.advice and _NUMERIC.issuperset(map(type, question.advice.values())):
        experts = EXPERTS[tuple(question.advice)]
        return experts, _pack_with_nulls(experts, question.advice.values())
    return None, b""


def _pack_with_nulls(experts: Experts, advice: Collection[float | None]) -> bytes:
    return experts.pack(*[math.nan if value is None else value for value in advice])
