"""Turns a batch of events into operations for the join, and carries them out in order."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.engine import work
from hedgerow.engine.control import Controller
from hedgerow.engine.feeds import pack_accesses
from hedgerow.engine.joiner import Joiner
from hedgerow.engine.outbox import Outbox
from hedgerow.engine.tenants import Tenant, Tenants
from hedgerow.engine.work import ASK, TELL
from hedgerow.errors import InputError
from hedgerow.events.batches import Inputs
from hedgerow.events.config import Limits
from hedgerow.events.decoding import DECLINED, decode, quick_label, quick_question
from hedgerow.events.inputs import Kind
from hedgerow.learners.draws import question_key
from hedgerow.model.layout import VALUE
from hedgerow.model.model import Model
from hedgerow.model.packing import pack_label, pack_value

CONTROL, QUESTION, LABEL, ACCESSES = map(int, Kind)
_NOT_QUICK = (*DECLINED, KeyError, TypeError, struct.error)
_REFUSED = np.array((0, 0, 0, -1, work.REFUSED, 0, 0), work.OUT)

# An operation is six items of one flat list, which spares the garbage collector: its kind, the position of its
# event, its tenant, the id, the id's key, and its data.
OP = 6


class Intake:
    """Operations queue up, for all tenants together, until the batch ends or an event depends on their outcome."""

    def __init__(
        self,
        inputs: Inputs,
        outbox: Outbox,
        tenants: Tenants,
        joiner: Joiner,
        controller: Controller,
        route: Callable[[str], int | None],
        limits: Limits,
    ) -> None:
        self.inputs, self.outbox, self.tenants, self.joiner, self.limits = inputs, outbox, tenants, joiner, limits
        self._controller, self._route = controller, route
        self._times = np.asarray(inputs.times, np.int64)
        self._queue: list[Any] = []
        self._outs = np.zeros(0, work.OUT)  # of the last flush
        self._accesses: dict[int, Any] = {}  # page ids by place in the queue

    def take_all(self) -> None:
        """The usual events are packed here, as ``take`` would pack them, to spare a call for each."""
        resident, most, add = self.tenants.resident.get, self.limits.event_bytes, self._queue.extend
        values: Any = self.inputs.values
        for position, (kind, value) in enumerate(zip(self.inputs.kinds, values, strict=True)):
            event = None
            try:
                if (kind == QUESTION or kind == LABEL) and len(value) <= most:  # noqa: SIM109
                    event = quick_label(value) if kind == LABEL else quick_question(value)
                    tenant = resident(event.tenant)
                    if tenant is not None and tenant.model is not None:
                        id = str(event.id)
                        key = question_key(tenant.code, id)
                        if kind == LABEL:
                            add((TELL, position, tenant, id, key, pack_value(VALUE, event.label + 0.0)))
                            continue
            except _NOT_QUICK:
                pass
            self.take(position, event)
        self.flush()

    def take(self, position: int, event: Any = None) -> None:
        """Any event. If it is refused, nothing has changed."""
        kind = self.inputs.kinds[position]
        try:
            event = event or decode(kind, self.inputs.values[position], self.limits)
            if event.tenant not in self.tenants.resident and (partition := self._route(event.tenant)) is not None:
                self.outbox.result.forwards.append((position, event.tenant, partition))
            elif kind == CONTROL:
                self._take_control(position, event)
            elif kind == ACCESSES:
                self._take_accesses(position, event)
            else:
                self._take_round(position, kind, event)
        except InputError as error:
            self.outbox.reject(position, error.reason, str(error))

    def _take_round(self, position: int, kind: int, event: Any) -> None:
        tenant, id = self.tenants.open(event.tenant), str(event.id)
        model, key = tenant.model, question_key(tenant.code, id)
        if model is None:
            raise InputError("tenant: its task is paging, so it takes accesses only")
        if kind == LABEL:
            self._queue.extend((TELL, position, tenant, id, key, pack_label(event)))
            return
        # A question that turns out to be a duplicate must not bring in new experts.
        if model.names and model.would_grow(event) and not self._is_fresh(position, tenant, id, key):
            return
        self._queue.extend((ASK, position, tenant, id, key, self._pack(position, tenant, model, event)))

    def _pack(self, position: int, tenant: Tenant, model: Model, question: Any) -> bytes:
        state, by_features = model.state, model.by_features
        inputs = model.pack(question, self.limits)
        if state is not model.state or by_features != model.by_features:
            tenant.equip(tenant.settings, model)
            self.tenants.touch(tenant, self.inputs.times[position])
        return inputs

    def introduce(self, position: int) -> bool:
        """Give a question's experts their columns, and no more. Returns False if the question would be refused."""
        try:
            question = decode(QUESTION, self.inputs.values[position], self.limits)
            tenant = self.tenants.open(question.tenant)
            return bool(tenant.model and self._pack(position, tenant, tenant.model, question))
        except InputError:
            return False

    def take_alone(self, position: int) -> Any:
        """Take an event at once, and return its outcome."""
        self._outs = np.zeros(0, work.OUT)
        self.take(position)
        self.flush()
        if len(self._outs) == 0 or self._outs[-1]["status"] == work.FRESH:
            return _REFUSED
        return self._outs[-1]

    def _take_accesses(self, position: int, event: Any) -> None:
        pages, tenant, id = pack_accesses(event), self.tenants.open(event.tenant), str(event.id)
        if tenant.feed is None:
            if tenant.exists or tenant in self._queue[2::OP]:
                self.flush()
            self._controller.turn_to_paging(tenant)
        self._accesses[len(self._queue) // OP] = pages
        self._queue.extend((work.REMEMBER, position, tenant, id, question_key(tenant.code ^ Kind.ACCESSES, id), b""))

    def _take_control(self, position: int, event: Any) -> None:
        """Its id belongs to no tenant, so that a repeated delete is known for one after the tenant has gone."""
        self.flush()
        self.joiner.catch_up(self.inputs.times[position], self.outbox)
        nobody, key = self._controller.nobody, question_key(Kind.CONTROL, f"{event.tenant}\0{event.id}")
        fresh = event.id is None or self._is_fresh(position, nobody, event.id, key)
        if fresh:
            self._controller.carry_out(event, self.inputs.times[position], self.outbox)
            if event.id is None:
                self.outbox.result.statuses["applied"] += 1
            else:
                self._queue.extend((work.REMEMBER, position, nobody, event.id, key, b""))
                self.flush()
        tenant = self.tenants.find(event.tenant)
        body = {"tenant": event.tenant, "settings": tenant.settings.given() if tenant else None}
        self.outbox.reply(position, "applied" if fresh else "duplicate", body)

    def _is_fresh(self, position: int, tenant: Tenant, id: str, key: bytes) -> bool:
        """If not, the event has been dealt with."""
        self._queue.extend((work.PROBE, position, tenant, id, key, b""))
        self.flush()
        return bool(self._outs[-1]["status"] == work.FRESH)

    def flush(self) -> None:
        """Carry out the queue."""
        if not self._queue:
            return
        kinds, positions, tenants, ids, keys, data = (self._queue[item::OP] for item in range(OP))
        self._queue.clear()
        count, starts = len(kinds), np.zeros(len(kinds) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, data), np.int64, count) >> 3, out=starts[1:])
        ops = work.Ops(
            kinds=np.fromiter(kinds, np.int64, count),
            heads=np.array([tenant.address for tenant in tenants], np.int64),
            times=self._times[np.fromiter(positions, np.int64, count)],
            keys=np.frombuffer(bytearray().join(keys), np.int64),
            starts=starts,
            data=np.frombuffer(bytearray().join(data), np.float64),
        )
        outs = self._outs = self.joiner.run(ops, positions, self.outbox)
        self.outbox.deliver(outs, positions, tenants, ids)
        for i, pages in self._accesses.items():
            tenant, fresh = tenants[i], outs[i]["status"] == work.APPLIED
            if fresh:
                tenant.feed.apply(pages)
            if positions[i] in self.inputs.replies:
                self.outbox.reply(positions[i], "applied" if fresh else "duplicate", tenant.policy())
        self._accesses.clear()
