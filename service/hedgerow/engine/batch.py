"""A batch on its way through the engine: an operation for each event, and what the outputs need to know of it."""

import math
import struct
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.backlog import Deferred
from hedgerow.engine.gathering import Gathered
from hedgerow.engine.head import head_at
from hedgerow.engine.join.operations import ANSWERED, ASK, DONE, OPERATION, TELL
from hedgerow.engine.storage.int_map import look_up
from hedgerow.engine.tenant import Tenant
from hedgerow.engine.truths import Truth
from hedgerow.errors import InputError
from hedgerow.events.columns import Events
from hedgerow.events.inputs import Kind
from hedgerow.jit import Ints, Words, kernel, lean, record, rows, span, words_at
from hedgerow.learners.draws import question_keys, scramble
from hedgerow.model.layout import INT

# How the events of a group are handled: a final status, or one of these.
PLAIN, GENERAL = -1, -2
NUMERIC = 1  # in place of the columns of a label
ROUTE = record(route=int, head=int, columns=int, hashes=int, size=int, code=int)  # ``hashes`` is Experts.address.
pack_route = struct.Struct("=6q").pack


class _Tenants(dict[int, Any]):
    """By group. Few groups ever need theirs, so it is found when it is first asked for."""

    def __init__(self, names: Sequence[str | None], resident: Mapping[Any, Tenant]) -> None:
        self._names, self._resident = names, resident

    def __missing__(self, group: int) -> Tenant | None:
        return self._resident.get(self._names[group])


class Batch:
    """A *source* is an event's position, or a later number for a gathered question or a truth's copy."""

    def __init__(
        self, events: Events, resident: Mapping[str, Tenant], resumed: Sequence[Deferred] | None = None
    ) -> None:
        self.events, self.resumed = events, resumed
        self.ids, self.echoes = list(events.ids), dict(events.echoes)  # by source
        self.headers = dict(events.inputs.headers)  # by source
        self.errors: dict[int, InputError] = {}
        self.merged: dict[int, tuple[str, Gathered]] = {}  # by source: the tenant's name, and the question
        self.targets: dict[int, bytes] = {}  # by source: the key of a question's target; see ``engine.truths``
        self.copies: dict[int, Truth] = {}  # by source: the truth that it carries to one question
        self.accesses: dict[int, Any] = {}
        self.names = list(map(itemgetter(0), events.groups))  # by group
        self.tenants = _Tenants(self.names, resident)
        self.ignoring = any(map(itemgetter(2), events.groups))
        self.operations = np.zeros(len(self.ids), OPERATION)

    def fill(self, routes: NDArray[Any], clock: int, now: int) -> None:
        """Give each operation what does not depend on its tenant's state."""
        events, operations = self.events, self.operations
        keys = np.frombuffer(question_keys(routes["code"].take(events.group).tolist(), self.ids), np.int64)
        _fill(operations, routes, events.group, events.times, events.starts, events.numbers, keys, clock, now)
        for name, column in events.optional.items():
            operations[name] = column
        if self.resumed:
            operations["clock"] = [min(event.clock, clock) for event in self.resumed]

    def add_source(self, tenant: Tenant, id: str) -> tuple[int, int]:
        """A new source and a group for it."""
        self.ids.append(id)
        self.names.append(tenant.name)
        self.tenants[len(self.names) - 1] = tenant
        return len(self.ids) - 1, len(self.names) - 1

    def record(self, source: int, time: int, clock: int = 0) -> Deferred:
        """A source as it came, or as it was merged."""
        inputs, is_event = self.events.inputs, source < len(self.operations)
        if truth := self.copies.get(source):
            value = b'{"id":%b,%b' % (msgspec.json.encode(self.ids[source]), truth.value[1:])
            return Deferred(int(Kind.LABEL), value, time, clock, truth.origin)
        if source in self.merged:
            name, gathered = self.merged[source]
            origin = inputs.origin(source) if is_event else gathered.origin
            value = gathered.as_json(name)
            if is_event and (ignored := self.events.groups[self.events.group[source]][2]):  # They are yet to be noted.
                value = b"%b,%b" % (value[:-1], msgspec.json.encode(dict.fromkeys(ignored))[1:])
            return Deferred(int(Kind.QUESTION), value, time, clock, origin, gathered.parts, headers=gathered.headers)
        parts = self.resumed[source].parts if self.resumed else []
        kind, headers = int(inputs.kinds[source]), self.headers.get(source, ())
        return Deferred(kind, inputs.values[source], time, clock, inputs.origin(source), parts, headers=headers)


@kernel
def _fill(
    operations: NDArray[Any],
    routes: NDArray[Any],
    group: Ints,
    times: Ints,
    starts: Ints,
    numbers: Words,
    keys: Ints,
    clock: int,
    now: int,
) -> None:
    """The digest of numeric advice is a sum over the experts, so that neither order nor merging changes it."""
    value = np.empty(1)
    for i in range(len(operations)):
        op, route = operations[i], routes[group[i]]
        clock = max(clock, min(times[i], now))
        op.source, op.group, op.time, op.clock, op.weight, op.status = i, group[i], times[i], clock, 1.0, DONE
        op.key[0], op.key[1] = keys[2 * i], keys[2 * i + 1]
        op.data, op.size, op.kind = numbers.ctypes.data + 8 * starts[i], route.size, ASK if route.hashes else TELL
        if route.hashes:
            digest, hashes = 0, rows(words_at(route.hashes, route.size), INT)
            for expert in range(route.size):
                value[0] = numbers[starts[i] + expert] + 0.0
                if not math.isnan(value[0]):
                    digest += scramble(hashes[expert] ^ rows(span(value, 0, 1), INT)[0], 0)
            op.digest = digest % 2**32


@lean
def recall_routes(heads: Ints, keys: Ints, routes: NDArray[Any]) -> int:
    """Give groups the routes that their tenants keep. Returns how many have none, and lists those in ``keys``.

    ``keys`` has each group's key in ``heads``, and then each one's ``Experts.address`` or 0.
    """
    count, missing = len(routes), 0
    for group in range(count):
        routes[group].head = look_up(heads, keys[group])
    for group in range(count):
        route, experts = routes[group], keys[count + group]
        head, is_known = head_at(route.head), route.head != 0 and experts != 0
        if is_known and experts == head.plain_labels:
            route.route, route.columns, route.hashes, route.size, route.code = PLAIN, NUMERIC, 0, 1, head.code
        elif is_known and experts == head.experts:
            route.route, route.columns, route.hashes = PLAIN, head.columns, experts
            route.size, route.code = head.advisers, head.code
        else:
            keys[missing], missing = group, missing + 1
    return missing


@kernel
def route_plain(operations: NDArray[Any], routes: NDArray[Any], start: int) -> int:
    """Make operations ready from ``start``. Returns where it stopped, at one that needs the general path."""
    for i in range(start, len(operations)):
        op, route = operations[i], routes[operations[i].group]
        if route.route == GENERAL:
            return i
        if route.route != PLAIN:
            op.status = route.route
            continue
        if route.hashes:
            columns, values = rows(words_at(route.columns, route.size), INT), words_at(op.data, route.size)
            for expert in range(route.size):
                if columns[expert] < 0 and not math.isnan(values[expert]):  # A new expert needs a column.
                    return i
        op.head, op.columns = route.head, route.columns
    return len(operations)


@kernel
def sum_up(operations: NDArray[Any], counts: Ints, answers: NDArray[Any]) -> None:
    """Count the operations of each status, and give each that was answered a column of ``answers``.

    That has its ``source``, ``group``, ``rounds`` and ``plain``, the bits of its ``prediction``, and its place.
    """
    for place in range(len(operations)):
        op, at = operations[place], counts[ANSWERED]
        counts[op.status] += 1
        if op.status == ANSWERED:
            answers[0, at], answers[1, at], answers[2, at], answers[3, at] = op.source, op.group, op.rounds, op.plain
            answers[4, at], answers[5, at] = np.float64(op.prediction).view(np.int64), place
