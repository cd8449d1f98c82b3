"""The JSON codec: a batch of records, as the engine's columns."""

import math
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.base import milliseconds
from hedgerow.events.batches import Inputs
from hedgerow.events.columns import EXPERTS, NUMERIC_LABEL, Events, Experts
from hedgerow.events.config import Limits
from hedgerow.events.decoding import DECLINED, address_of, decode, plain_decoder, unknown_fields
from hedgerow.events.inputs import Kind

_QUESTION, _LABEL = int(Kind.QUESTION), int(Kind.LABEL)
_NOT_PLAIN = (*DECLINED, TypeError, struct.error)
_DEFAULTS = {"weight": 1.0, "revision": 0, "target": 0}
_plain_decoder = lru_cache(maxsize=64)(plain_decoder)


def decode_batch(inputs: Inputs, limits: Limits) -> Events:
    """An event that is refused stays in the batch, as its ``InputError``."""
    batch, most = _Batch(limits), limits.event_bytes
    add, plain, pack_label = batch.cells.extend, batch.plain, NUMERIC_LABEL.pack
    values: Any = inputs.values
    for kind, value in zip(inputs.kinds, values, strict=True):
        try:  # Most events are plain: they have only numbers, and the same fields as the one before.
            if kind == _QUESTION and len(value) <= most:
                decoder, ignored = plain[_QUESTION]
                event = decoder(value)
                experts = EXPERTS[tuple(event.advice)]
                add(((event.tenant, experts, ignored), event.id, experts.pack(*event.advice.values())))
                continue
            if kind == _LABEL and len(value) <= most:
                decoder, ignored = plain[_LABEL]
                event = decoder(value)
                add(((event.tenant, NUMERIC_LABEL, ignored), event.id, pack_label(event.label)))
                continue
        except _NOT_PLAIN:
            pass
        batch.add(kind, value)
    return batch.columns(inputs)


class _Batch:
    def __init__(self, limits: Limits) -> None:
        self.cells: list[Any] = []  # each event's group, id and numbers, in one flat list to spare the collector
        self.plain: dict[int, tuple[Callable[[bytes], Any], tuple[str, ...]]] = {
            kind: _plain_decoder(kind, ()) for kind in (_QUESTION, _LABEL)
        }
        self._limits = limits
        self._last_ignored: dict[int, tuple[str, ...]] = {}
        self._objects: dict[int, Any] = {}
        self._echoes: dict[int, dict[str, Any]] = {}
        self._optional: dict[str, dict[int, Any]] = {}

    def add(self, kind: int, value: bytes | None) -> None:
        """Any event."""
        position = len(self.cells) // 3
        try:
            event, exact = decode(kind, value, self._limits)
        except InputError as error:
            self._objects[position] = error.with_traceback(None)
            self.cells += (address_of(value)[0], None, ()), "", b""
            return
        ignored = () if exact else unknown_fields(kind, value or b"")
        if kind in self.plain and ignored == self._last_ignored.get(kind) != self.plain[kind][1]:
            self.plain[kind] = _plain_decoder(kind, ignored)
        self._last_ignored[kind], self._objects[position] = ignored, event
        experts, numbers = None, b""
        if kind == _QUESTION:
            self._note_question(position, event)
            experts, numbers = _numeric_advice(event)
        elif kind == _LABEL:
            self._note("revision", position, event.revision)
            if isinstance(event.label, int | float):
                experts, numbers = NUMERIC_LABEL, NUMERIC_LABEL.pack(event.label)
        self.cells += (event.tenant, experts, ignored), event.id, numbers

    def columns(self, inputs: Inputs) -> Events:
        groups, ids, numbers = self.cells[0::3], self.cells[1::3], self.cells[2::3]
        count, places = len(ids), dict[Any, int]()
        group = np.array([places.setdefault(it, len(places)) for it in groups], np.int64)
        sizes = np.fromiter(map(len, numbers), np.int64, count)
        optional = {name: np.full(count, _DEFAULTS[name]) for name in self._optional}
        for name, given in self._optional.items():
            optional[name][list(given)] = list(given.values())
        return Events(
            inputs=inputs,
            groups=list(places),
            group=group,
            kinds=np.array(inputs.kinds, np.int64),
            times=np.array(inputs.times, np.int64),
            ids=list(map(str, ids)),
            starts=(sizes.cumsum() - sizes) >> 3,
            numbers=np.frombuffer(bytearray().join(numbers), np.float64),
            optional=optional,
            objects=self._objects,
            echoes=self._echoes,
        )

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
