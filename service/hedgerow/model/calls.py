"""A model's steps, called from Python one at a time. Python passes bytes far quicker than it builds arrays."""

import struct
from array import array
from typing import Any

from hedgerow.errors import InputError
from hedgerow.events.base import NAME_LENGTH
from hedgerow.events.config import Limits
from hedgerow.jit import Words, fields, inner, kernel, record, rows, span, words
from hedgerow.jit.direct import Doubles, direct
from hedgerow.jit.objects import CURSOR_WORDS, locking, read_by_name, size_of
from hedgerow.learners.interface import pack
from hedgerow.model.features import HAS_NEW, UNREAD, read_features
from hedgerow.model.layout import FAULTS, INT, LEDGER, WORD, scratch_room, ticket_room
from hedgerow.model.model import Model
from hedgerow.model.steps import ask, pack_advice, screen_label, tell

KEY_WORDS = 2
pack_number = struct.Struct("=16sqd").pack  # a key and an OUTCOME
BUFFER = record(plan=int, tenant=int)  # at the end of a buffer: the plan's length, and the tenant's code
BUFFER_WORDS = words(BUFFER)
NEEDS_ROOM = -103


class Calls:
    """Its buffer holds a ticket, a question's inputs, the scratch and the plan, as each array passed costs time."""

    __slots__ = ("_ask", "_ask_by_name", "_buffer", "_index", "_latest", "_model", "_new", "_tail", "_tell", "_version")

    def __init__(self, model: Model, tenant: int) -> None:
        plan = model.plan.words
        self._model, self._new = model, list[str]()
        self._ask, self._ask_by_name, self._tell = direct(_ask), direct(_ask_by_name), direct(_tell)
        self._buffer = self._tail = array("d", plan.tobytes() + pack(BUFFER, plan=len(plan), tenant=tenant).tobytes())
        self._latest: Doubles | None = None  # the last ticket, until a kernel touches the state or the scratch
        self._version, self._index = -1, dict[str, int]()  # the model's, as they were then

    def ask(self, inputs: bytes, weight: float, key: bytes) -> Doubles:
        """The ticket of a question that ``Model.pack`` has packed."""
        model = self._model
        if model.version != self._version:
            self._follow()
        while (size := self._ask(self._buffer, model.state, inputs, weight, key)) == NEEDS_ROOM:
            self._grow()
        if size < 0:
            self._latest = None
            raise InputError(FAULTS[-size])
        ticket = self._latest = self._buffer[:size]
        return ticket

    def ask_by_name(self, given: dict[str, Any], weight: float, key: bytes, limits: Limits) -> Doubles | None:
        """The same for numeric advice, or the features of a model that has them. None if they are not that plain."""
        model, ask = self._model, self._ask_by_name
        if model.version != self._version:
            self._follow()
        while (size := ask(self._buffer, model.state, given, self._index, self._new, weight, key)) < 0:
            names, self._new, self._latest = self._new, [], None
            if size == HAS_NEW:
                model.add_features(names, limits)
                self._follow()
            elif size == NEEDS_ROOM:
                self._grow()
            elif size == UNREAD:
                return None
            else:
                raise InputError(FAULTS[-size])
        ticket = self._latest = self._buffer[:size]
        return ticket

    def tell(self, ticket: Doubles, label: bytes) -> None:
        """``label`` is the id's key and then the outcome."""
        model, tell = self._model, self._tell
        at_once, self._latest = ticket is self._latest and model.version == self._version, None
        while fault := tell(self._buffer, model.state, ticket, label, at_once):
            if fault != NEEDS_ROOM:
                raise InputError(FAULTS[fault])
            self._grow()
            at_once = False

    def check(self, outcome: bytes) -> None:
        """Refuse a label that no question could take."""
        if fault := label_fault_packed(self._model.plan.words, outcome):
            raise InputError(FAULTS[fault])

    def _follow(self) -> None:
        self._version, self._index = self._model.version, self._model.index

    def _grow(self) -> None:
        self._buffer = array("d", [0]) * (2 * len(self._buffer)) + self._tail


@inner
def _open(buffer: Doubles, state: Words) -> tuple[Words, Words, Words, int]:
    """What is free, the scratch, the plan and the tenant's code. If even the scratch lacks room, nothing is free."""
    tail = fields(span(buffer, len(buffer) - BUFFER_WORDS, BUFFER_WORDS), BUFFER)
    end = len(buffer) - BUFFER_WORDS - tail.plan
    plan = span(buffer, end, tail.plan)
    free = max(end - scratch_room(plan, state), 0)
    return span(buffer, 0, free), span(buffer, free, end - free), plan, tail.tenant


@locking
def _ask(buffer: Doubles, state: Words, question: bytes, weight: float, key: bytes) -> int:
    """The ticket is written to the start of ``buffer``."""
    (ticket, scratch, plan, tenant), inputs = _open(buffer, state), rows(question, WORD)
    if len(ticket) < ticket_room(plan, state, len(inputs)):
        return NEEDS_ROOM
    return ask(plan, state, inputs, weight, ticket, scratch, tenant, rows(key, INT)[0])


@locking
def _ask_by_name(
    buffer: Doubles,
    state: Words,
    given: dict[str, Any],
    index: dict[str, int],
    new: list[str],
    weight: float,
    key: bytes,
) -> int:
    (ticket, scratch, plan, tenant), n = _open(buffer, state), size_of(given)
    room, staged = ticket_room(plan, state, 2 * n + 2), 4 * n + 2 + CURSOR_WORDS
    if len(ticket) < room + staged:
        return NEEDS_ROOM
    inputs = span(ticket, room, staged)
    if fields(state, LEDGER).by_features:
        size = read_features(given, index, new, inputs)
    else:
        size = _read_advice(given, index, new, inputs)
    if size < 0:
        return size
    return ask(plan, state, span(inputs, 0, size), weight, span(ticket, 0, room), scratch, tenant, rows(key, INT)[0])


@inner
def _read_advice(given: dict[str, Any], index: dict[str, int], new: list[str], out: Words) -> int:
    n = size_of(given)
    values, columns = span(out, 2 * n + 2, n), rows(span(out, 3 * n + 2, n + CURSOR_WORDS), INT)
    is_plain = n > 0 and read_by_name(given, index, columns, values, new, NAME_LENGTH)
    for i in range(n):
        is_plain &= columns[i] >= 0
    return pack_advice(span(columns, 0, n), values, out) if is_plain else UNREAD


@locking
def _tell(buffer: Doubles, state: Words, ticket: Doubles, label: bytes, at_once: bool) -> int:
    (free, scratch, plan, tenant), given = _open(buffer, state), rows(label, WORD)
    if not len(free):
        return NEEDS_ROOM
    outcome = span(given, KEY_WORDS, len(given) - KEY_WORDS)
    return tell(plan, state, rows(ticket, WORD), outcome, scratch, tenant, rows(label, INT)[0], at_once)


@kernel
def label_fault_packed(plan: Words, label: bytes) -> int:
    return screen_label(plan, rows(label, WORD))
