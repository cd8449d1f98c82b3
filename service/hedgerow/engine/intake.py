"""The general path: makes the operation of each event that is not plain, or that changes more than the join."""

import logging
import time
from collections import Counter
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh32_intdigest

from hedgerow.engine import health
from hedgerow.engine.control import Controller
from hedgerow.engine.feeds import pack_accesses
from hedgerow.engine.gathering import Gathered
from hedgerow.engine.join import operations as ops
from hedgerow.engine.join import turns
from hedgerow.engine.join.view import Key, Operation
from hedgerow.engine.outbox import Outbox, check_answer_fits
from hedgerow.engine.partition import Partition
from hedgerow.engine.pipeline import Pipeline
from hedgerow.engine.spreading import Spreader
from hedgerow.engine.storage.rows import EARLY
from hedgerow.engine.tenant import Tenant
from hedgerow.errors import CompilingError, HedgerowError, InputError
from hedgerow.events.batches import join_headers
from hedgerow.events.columns import NUMERIC_LABEL
from hedgerow.events.inputs import Control, Kind
from hedgerow.learners.draws import question_key, tenant_code
from hedgerow.model import switches
from hedgerow.model.experts import check_names
from hedgerow.model.model import Model
from hedgerow.model.packing import pack_label

log = logging.getLogger(__name__)
CONTROL, QUESTION, _, ACCESSES = map(int, Kind)  # NumPy is slow to compare with an enum.
_canonical = msgspec.json.Encoder(order="sorted").encode


class Intake:
    """``present`` is the time up to which advice has been read; see ``Engine.process``."""

    def __init__(
        self, partition: Partition, pipeline: Pipeline, outbox: Outbox, controller: Controller, present: int
    ) -> None:
        self._partition, self._pipeline, self._outbox, self._controller = partition, pipeline, outbox, controller
        self._batch, self._events, self._present = pipeline.batch, pipeline.batch.events, present
        self._spreader, self._kinds = Spreader(partition, pipeline), self._events.kinds.data
        self._merged: set[bytes] = set()  # the keys of the gathered questions that have been asked in this batch

    def take_all(self) -> None:
        pipeline, count = self._pipeline, len(self._batch.operations)
        if (position := pipeline.next_general(0)) < count:
            self._take_general(position)
        pipeline.flush(count)

    def _take_general(self, position: int) -> None:
        """From this event on. Each tenant is charged for its events' time here, as it is in the kernels."""
        pipeline, spent, total = self._pipeline, Counter[str | None](), 0
        groups, began = self._events.group.data, time.thread_time_ns()
        pipeline.is_timed = bool(pipeline.turn)
        while position < len(groups):
            name = self._batch.names[groups[position]]
            if pipeline.turn and name and turns.is_over(total, spent[name], pipeline.turn) and self._is_here(name):
                pipeline.defer(name)
            self._take(position, name)
            if pipeline.turn:
                before, total = total, time.thread_time_ns() - began - pipeline.flushing
                spent[name] += total - before
            position = pipeline.next_general(position + 1)

    def end_waits(self, tenant: Tenant, position: int, clock: int, until: int, most: float = np.inf) -> None:
        """Ask the tenant's gathered questions whose wait ended before ``until``, ahead of ``position``."""
        while most > 0 and (due := self._partition.gatherings.take_due(tenant, until)):
            key, gathered, deadline = due
            op, most = self._pipeline.insert(position), most - 1
            op.source, op.group = self._batch.add_source(tenant, gathered.id)
            op.key, op.time, op.clock = Key(key), deadline, min(deadline, clock)
            try:
                self._ask_merged(op, tenant, key, gathered, position)
            except Exception as error:
                self._refuse(op, tenant, error)

    def _is_here(self, name: str) -> bool:
        return name in self._partition.tenants.resident or self._partition.route(name) is None

    def _take(self, position: int, name: str | None) -> None:
        """If the event is refused, nothing has changed."""
        op, tenant = self._pipeline.operation(position), None
        event: Any = self._events.objects.get(position)
        try:
            if name in self._pipeline.waiting:
                op.status = ops.DEFERRED
            elif name and not self._is_here(name) and getattr(event, "reason", "") != "limit":
                op.status = ops.FORWARDED
            else:
                tenant = self._partition.tenants.find(name) if name and self._is_here(name) else None
                if tenant and tenant.quarantine:
                    self._partition.tenants.wait_for_restore(tenant)
                elif tenant and tenant.code in self._partition.gatherings.open:
                    clock = op.clock
                    self.end_waits(tenant, position, clock, max(clock, min(op.time, self._present)))
                if isinstance(event, InputError):
                    raise event
                if self._kinds[position] == CONTROL:
                    self._take_control(position, tenant, event)
                else:
                    tenant = self._batch.tenants[op.group] = tenant or self._partition.tenants.open(name or "")
                    self._take_for(op, position, tenant, event)
        except CompilingError as error:
            self._partition.backlog.block(tenant_code(name or ""), error.job)
            self._defer(position, name)
        except Exception as error:
            self._refuse(op, tenant, error)
            self._pipeline.run_again(position)
            if tenant and tenant.code in self._partition.gatherings.open:
                self._pipeline.flush(position + 1)  # Were it deferred later, it would meet other gatherings.

    def _take_for(self, op: Operation, position: int, tenant: Tenant, event: Any) -> None:
        kind = self._kinds[position]
        if tenant.quarantine:
            raise InputError(f"tenant: {health.quarantine_detail(tenant)}", "quarantined")
        op.head = tenant.address
        if kind == ACCESSES:
            self._take_accesses(position, tenant, event)
        elif tenant.model is None:
            raise InputError("tenant: its task is paging, so it takes accesses only")
        elif event is not None and not self._switch(position, tenant, tenant.model, event):
            return
        elif kind == QUESTION:
            self._take_question(op, position, tenant, tenant.model)
        elif self._events.groups[op.group][1] is NUMERIC_LABEL:
            op.columns = 1
        elif event.id is None:
            if not self._spreader.take_truth(op, position, tenant, tenant.model, event):
                self._defer(position, tenant.name)
        else:
            self._pipeline.point(op, pack_label(event))

    def _switch(self, position: int, tenant: Tenant, model: Model, event: Any) -> bool:
        """Turn on the settings that an event calls for, after all that precedes it. False if it was deferred."""
        is_question, pipeline = self._kinds[position] == QUESTION, self._pipeline
        find = switches.settings_for_question if is_question else switches.settings_for_label
        settings = find(model, event, self._partition.limits)
        if settings is None:
            return True
        op, plan = self._pipeline.operation(position), self._partition.tenants.prepare(settings)
        kind, op.kind = op.kind, ops.TICK
        if pipeline.flush(position + 1) == ops.DEFERRED:
            return False
        op.kind = kind
        pipeline.run_again(position)
        if (tenant["pending"] and not pipeline.catch_up(tenant, op.clock)) or tenant.name in pipeline.waiting:
            self._defer(position, tenant.name)
            return False
        assert plan
        self._partition.tenants.equip(tenant, plan.settings, model.reconfigured(plan, self._partition.limits))
        self._partition.tenants.touch(tenant)
        pipeline.reroute(tenant.name)
        self.__dict__.pop("_known", None)
        return True

    def _take_question(self, op: Operation, position: int, tenant: Tenant, model: Model) -> None:
        question = self._events.question(position)
        parts = self._batch.resumed[position].parts if self._batch.resumed else []
        if self._events.groups[op.group][1] is None:
            if None in (advice := question.advice or {}).values():
                advice = {name: value for name, value in advice.items() if value is not None}
            place = [part for part in (question.series, question.horizon) if part is not None]
            op.digest = xxh32_intdigest(_canonical((advice, question.features, question.instance, *place)))
        key = bytes(op.key)
        if parts:  # It was merged before it was deferred.
            self._merged.add(key)
        if not parts and (tenant.settings.experts or self._partition.gatherings.has(tenant.code, key)):
            self._gather(position, tenant, key, question)
        # A question that turns out to be a repeat must not bring in new experts.
        elif not (model.names and model.would_grow(question)) or self._is_fresh(position):
            try:
                self._ask(op, position, tenant, model, question, parts)
            except InputError:
                if self._is_fresh(position):  # A retry gets its first answer, even if today's settings refuse it.
                    raise

    def _ask(self, op: Operation, position: int, tenant: Tenant, model: Model, question: Any, parts: list[int]) -> None:
        version = model.version
        check_answer_fits(model, question, self._partition.record_bytes)
        try:
            inputs = model.pack(question, self._partition.limits)
        finally:
            if model.version != version:
                self._partition.tenants.equip(tenant, tenant.settings, model)
                self._partition.tenants.touch(tenant)
                self._pipeline.reroute(tenant.name)
        self._pipeline.point(op, np.array(parts, float).tobytes() + inputs if parts else inputs)
        op.kind, op.head, op.parts = ops.ASK, tenant.address, len(parts)
        if question.series is not None and "target_time" in self._batch.echoes[op.source]:
            self._spreader.follow_question(op, position, tenant, question.series)

    def _gather(self, position: int, tenant: Tenant, key: bytes, question: Any) -> None:
        op, gatherings, limits = self._pipeline.operation(position), self._partition.gatherings, self._partition.limits
        if gatherings.has(tenant.code, key):
            gathered = gatherings.get(tenant.code, key)
        elif (self._known[position] or key in self._merged) and not self._is_fresh(position):
            return
        elif gatherings.count(tenant.code) >= limits.pending:
            raise InputError("the tenant already has as many questions that wait for advice as limits.pending", "limit")
        else:
            gathered = gatherings.begin(self._batch.ids[position], op.time, self._events.inputs.origin(position))
        check_names(list(question.advice or ()))  # A bad record must not spoil the others.
        size = len(self._events.inputs.values[position] or b"")
        if gathered.size + size > limits.event_bytes:
            raise InputError("the records with this id together are larger than limits.event_bytes", "limit")
        if op.weight != 1 and position not in self._events.objects:  # a row of a table
            gathered.weight = op.weight
        added = gathered.add(question, op.digest, size, op.target, self._batch.echoes.get(position, {}))
        if position in self._batch.headers:
            gathered.headers = join_headers(gathered.headers, self._batch.headers[position])
        if gathered.has_heard(tenant.settings.experts):
            gatherings.end(tenant.code, key)
            self._ask_merged(op, tenant, key, gathered, position)
        else:
            gatherings.keep(tenant.code, key, gathered)
            op.kind, op.status = ops.NOTE, ops.GATHERING if added else ops.DUPLICATE

    def _ask_merged(self, op: Operation, tenant: Tenant, key: bytes, gathered: Gathered, position: int) -> None:
        source, model = op.source, tenant.model
        self._batch.merged[source], self._batch.echoes[source] = (tenant.name, gathered), gathered.echoed()
        if gathered.headers:
            self._batch.headers[source] = gathered.headers
        self._merged.add(key)
        op.digest, op.target = sum(gathered.parts) % 2**32, gathered.target
        op.weight = 1.0 if gathered.weight is None else gathered.weight
        if model is None:
            raise InputError("tenant: its task is paging, so it takes accesses only")
        if model.names and model.would_grow(gathered):  # A new expert may take over the column of an absent one.
            self._pipeline.flush_before(op, position)
            if tenant.name in self._pipeline.waiting:
                op.head, op.status = 0, ops.DEFERRED
                return
        self._ask(op, position, tenant, model, gathered, gathered.parts if len(gathered.parts) > 1 else [])

    @cached_property
    def _known(self) -> list[bool]:
        """By position: whether the join may know the id as a question's."""
        operations = self._batch.operations.copy()
        tenants = map(self._batch.tenants.__getitem__, range(len(self._batch.names)))
        heads = [tenant.address if tenant else 0 for tenant in tenants]
        operations["head"] = np.array(heads)[operations["group"]]
        self._partition.runner.peek(operations)
        return ((operations["status"] >= 0) & (operations["status"] != EARLY)).tolist()

    def _is_fresh(self, position: int) -> bool:
        """Whether a question's id is new. If not, the event has been dealt with."""
        self._pipeline.operation(position).kind = ops.PROBE
        if self._pipeline.flush(position + 1) != ops.FRESH:
            return False
        self._pipeline.run_again(position)
        return True

    def _take_accesses(self, position: int, tenant: Tenant, event: Any) -> None:
        op, accesses = self._pipeline.operation(position), pack_accesses(event)
        if tenant.feed is None:
            op.kind = ops.TICK
            if self._pipeline.flush(position + 1) == ops.DEFERRED:
                return
            self._controller.turn_to_paging(tenant)
            self._pipeline.run_again(position)
            self._pipeline.reroute(tenant.name)
        assert tenant.feed
        tenant.feed.check(accesses)
        key = question_key(tenant.code ^ Kind.ACCESSES, self._batch.ids[position])
        op.kind, op.key, op.size = ops.REMEMBER, Key(key), 0
        self._batch.accesses[position] = accesses

    def _take_control(self, position: int, tenant: Tenant | None, event: Control) -> None:
        """It sees the tenant as it is at the event's time, with all earlier events and deadlines applied."""
        op, pipeline = self._pipeline.operation(position), self._pipeline
        running = tenant is not None and not tenant.quarantine
        self._batch.tenants[op.group] = tenant
        op.kind, op.head = ops.TICK, tenant.address if tenant and running else 0
        if pipeline.flush(position + 1) == ops.DEFERRED:
            return
        op.head = 0
        if tenant and running and tenant.exists and not pipeline.catch_up(tenant, op.clock):
            pipeline.defer(event.tenant)
        if event.tenant in pipeline.waiting:
            self._defer(position, event.tenant)
            return
        if tenant and running:
            self._partition.truths.expire(tenant, op.clock)
        fresh = self._control_id(op, event, ops.PROBE) != ops.DUPLICATE
        try:
            if fresh and not self._controller.carry_out(event, op.time, self._outbox):
                self._defer(position, event.tenant)
                return
        finally:
            pipeline.reroute(event.tenant)
            self.__dict__.pop("_known", None)  # Until now, the tenant's questions may have been plain.
        if fresh:
            self._control_id(op, event, ops.REMEMBER)
        tenant = self._partition.tenants.find(event.tenant)
        body = {"tenant": event.tenant, "settings": tenant.settings.given() if tenant and tenant.exists else None}
        self._outbox.reply(self._batch, position, "applied" if fresh else "duplicate", body)
        self._outbox.result.statuses["applied" if fresh else "duplicate"] += 1

    def _control_id(self, op: Operation, event: Control, kind: int) -> int:
        """Its id belongs to no tenant, so that a repeated delete is known for one after the tenant has gone."""
        if event.id is None:
            return ops.FRESH
        operations, runner, nobody = np.zeros(1, ops.OPERATION), self._partition.runner, self._partition.nobody
        key = np.frombuffer(question_key(Kind.CONTROL, f"{event.tenant}\0{event.id}"), np.int64)
        operations["kind"], operations["head"], operations["key"] = kind, nobody.address, key
        operations["time"], operations["clock"] = op.time, op.clock
        turn, runner.tally["turn"] = runner.tally["turn"], 0
        runner.join(operations, 0, lambda _: nobody)
        runner.tally["turn"] = turn
        return int(operations["status"][0])

    def _defer(self, position: int, name: str | None) -> None:
        op = self._pipeline.operation(position)
        op.head, op.status = 0, ops.DEFERRED
        self._pipeline.run_again(position)
        self._pipeline.defer(name)

    def _refuse(self, op: Operation, tenant: Tenant | None, error: Exception) -> None:
        """Whatever fails while one event is handled fails that event alone. A store that fails is another matter."""
        if isinstance(error, HedgerowError) and not isinstance(error, InputError):
            raise error
        if not isinstance(error, InputError):
            log.error("an event of the tenant %r raised an error", tenant and tenant.name, exc_info=error)
            error = InputError(f"the event raised {type(error).__name__}; the service's log has more", "internal")
        source = op.source
        is_control = source < len(self._kinds) and self._kinds[source] == CONTROL
        self._batch.errors[source], self._batch.tenants[op.group] = error.with_traceback(None), tenant
        op.kind, op.status, op.exists = ops.REJECT, ops.REJECTED, 0
        op.head = tenant.address if tenant and not (tenant.quarantine or is_control) else 0
