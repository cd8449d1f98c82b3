"""The engine of one partition."""

import gc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from hedgerow.engine import health
from hedgerow.engine.backlog import Deferred
from hedgerow.engine.backup.restoring import Parts
from hedgerow.engine.backup.transfers import Transfers
from hedgerow.engine.batch import Batch
from hedgerow.engine.control import Controller
from hedgerow.engine.intake import Intake
from hedgerow.engine.join import operations as ops
from hedgerow.engine.join import turns
from hedgerow.engine.outbox import Outbox, waiting_labels
from hedgerow.engine.partition import Partition
from hedgerow.engine.pipeline import Pipeline
from hedgerow.engine.publishing import Publisher
from hedgerow.engine.regret import encode_within
from hedgerow.engine.storage import rows
from hedgerow.engine.storage.store import Store
from hedgerow.engine.tenant import Tenant
from hedgerow.engine.views import Views
from hedgerow.engine.warming import load_kernels
from hedgerow.errors import CompilingError, InputError
from hedgerow.events.batches import Inputs, Origin, Result
from hedgerow.events.codec import decode_batch
from hedgerow.events.columns import Events
from hedgerow.events.config import EngineConfig
from hedgerow.events.decoding import address_of
from hedgerow.events.settings import Snapshot
from hedgerow.learners.draws import question_key
from hedgerow.model.snapshots import to_snapshot

DUE_AT_ONCE = 2000  # tenants with timers, and gathered questions, that one call sees to when they have no events
_STATES = {
    rows.PENDING: "pending",
    rows.EARLY: "early_label",
    rows.HELD: "held",
    rows.LABELLED: "labelled",
    rows.DEFAULTED: "defaulted",
    rows.EXPIRED: "expired",
    rows.SEEN: "answered",
}


class Engine:
    """Events and the time in; outputs and changes of state out.

    The driver commits each result, and writes its changes to the store, before it calls any method again. If a call
    or a commit fails, the engine is ahead of the store: drop it and open another.

    ``route``          gives the partition of a tenant that belongs elsewhere, and None for one that belongs here.
    ``take_turns``     defers the events of a tenant that is slow, or whose learner must be compiled. Any method that
                       names such a tenant may then raise ``CompilingError``.
    ``restorable``     says that the driver has another copy of the state, so that damage is raised, not quarantined.
    ``record_bytes``   is the size of the largest output that the driver can publish.
    ``trace``          says of a tenant whether its rounds should be listed in ``Result.learned``.
    ``history``        keeps each tenant's curves and rejections, and the index of tenants, for people to look at.
    """

    def __init__(
        self,
        store: Store,
        config: EngineConfig | None = None,
        route: Callable[[str], int | None] = lambda _: None,
        *,
        take_turns: bool = False,
        restorable: bool = False,
        record_bytes: int = 1_000_000,
        trace: Callable[[str], bool] | None = None,
        history: bool = True,
    ) -> None:
        self.config = config = config or EngineConfig()
        self._new_partition = partial(
            Partition, store, config, route, take_turns, restorable, record_bytes, trace, history
        )
        self._transfers = Transfers(store)
        self._open()
        self._present, self._no_events = -rows.NEVER, decode_batch(Inputs(), config.limits)

    def process(
        self, events: Events, now: int, publish: bool = False, *, present: int | None = None, predictions: bool = True
    ) -> Result:
        """Take a batch, which may be empty.

        All input from before ``now`` must have been given by the end of this batch, as deadlines up to then are
        applied. Questions stop waiting for advice by ``present``, which may be later, as that risks no label. With
        ``publish``, every tenant that has changed since the last such call gets a regret record.
        """
        if self._transfers.must_reopen:
            self._reopen()
        partition, began = self._partition, turns.nanoseconds()
        if publish:
            partition.overview.catch_up()
        partition.trim()
        outbox, self._present = Outbox(partition, predictions), max(now, partition.clock, present or now)
        if self._transfers.is_active(partition):
            self._transfers.advance(Parts(partition, self._controller, outbox, self._publisher.note))
        if len(events.kinds):
            self._transfers.events += len(events.kinds)
            self._intake(events, outbox, now)[0].take_all()
        partition.clock = max(partition.clock, now)
        if partition.backlog.chunks:
            self._resume(outbox)
        self._apply_deadlines(outbox)
        return self._finish(outbox, publish, began)

    def warm_up(self) -> None:
        """Compile or load the kernels that the default settings need, so that no event waits for that."""
        self._partition.tenants.warm_up()
        load_kernels(self._partition)

    @property
    def overdue(self) -> bool:
        """Whether work was left for the next call, which should then come soon, with or without events."""
        return self.is_publishing or self.is_behind

    @property
    def rounds(self) -> int:
        """How many rounds of regret records have begun."""
        return self._publisher.rounds

    @property
    def is_publishing(self) -> bool:
        """Whether the last of those is still under way."""
        return bool(self._publisher.round)

    @property
    def is_behind(self) -> bool:
        """Whether events, deadlines or a transfer were left for the next call."""
        partition, next_answer = self._partition, self.next_answer
        if partition.backlog.chunks or (next_answer and next_answer <= self._present):
            return True
        if self._transfers.overdue or partition.truths.any_due(partition.clock):
            return True
        return partition.timers.any_due(partition.clock) or partition.deadlines.is_overdue(partition.clock)

    @property
    def full(self) -> bool:
        """Whether so many events are deferred that the next batch should be empty."""
        return self._partition.backlog.full

    @property
    def next_answer(self) -> int | None:
        """The first ``present`` at which a question may stop waiting for advice."""
        gatherings = self._partition.gatherings
        due = min(map(gatherings.due, gatherings.open)) if gatherings.open else rows.NEVER
        return due + 1 if due < rows.NEVER else None

    @property
    def clock(self) -> int:
        """The time up to which deadlines are applied."""
        return self._partition.clock

    def rewind(self, now: int) -> None:
        """Forget the clock if it is past ``now``, as the driver has learned that earlier times were wrong."""
        if self.clock > now:
            self._partition.clock = -rows.NEVER

    @property
    def tenant_count(self) -> int:
        return self._partition.tenants.count

    @property
    def pending_count(self) -> int:
        return self._partition.tenants.pending

    def tenants(self, after: str = "", most: int = 100) -> list[str]:
        """Names in the order of their UTF-8 bytes."""
        return self._partition.tenants.names(after, most)

    @property
    def views(self) -> Views:
        """The reads that are for people, such as a tenant's history."""
        return Views(self._partition, self._publisher)

    def record(self, name: str) -> dict[str, Any] | None:
        """The regret record, as it is published."""
        tenant = self._find(name)
        return self._partition.record_of(tenant) if tenant else None

    def settings(self, name: str) -> dict[str, Any] | None:
        tenant = self._find(name)
        return tenant.settings.given() if tenant else None

    def policy(self, name: str) -> dict[str, Any] | None:
        tenant = self._find(name)
        return tenant.policy() if tenant and tenant.feed else None

    def export(self, name: str) -> Snapshot | None:
        tenant = self._find(name)
        if tenant and tenant.quarantine:
            raise InputError(f"tenant: {health.quarantine_detail(tenant)}", "quarantined")
        if tenant and tenant.feed:
            raise InputError("tenant: a paging tenant cannot be exported; its shadows warm up from the accesses")
        return to_snapshot(tenant.model) if tenant and tenant.model else None

    def question(self, name: str, id: str) -> dict[str, Any] | None:
        """What is known of an id: its ``state``, its ``time``, ``until`` when that holds, and its prediction."""
        partition, tenant = self._partition, self._find(name)
        if tenant is None or tenant.model is None:
            return None
        found: dict[str, Any] = {"tenant": name, "id": id}
        key = question_key(tenant.code, id)
        if partition.gatherings.has(tenant.code, key):
            time = partition.gatherings.time_of(tenant.code, key)
            return found | {
                "state": "gathering",
                "time": time,
                "until": time + round(1000 * tenant.settings.advice_wait),
            }
        operations = np.zeros(1, ops.OPERATION)
        operations["head"], operations["key"] = tenant.address, np.frombuffer(key, np.int64)
        partition.runner.peek(operations)
        (op,) = operations
        if (state := int(op["status"])) < 0:
            return None
        superseded = state in (rows.PENDING, rows.HELD) and op["fault"]
        found |= {
            "state": "expired" if superseded else _STATES[state],
            "time": int(op["time"]),
            "until": int(op["target"]),
        }
        return found | Outbox(partition).answer(tenant, op) if op["answer_size"] else found

    def early_labels(self) -> Iterator[tuple[str | None, Origin]]:
        """The tenant and the origin of each label that waits for its question."""
        yield from waiting_labels(self._partition.store)
        yield from ((address_of(truth.value)[0], truth.origin) for truth in self._partition.truths.all_waiting())

    def transfer(self, request: bytes) -> bytes:
        """Answer a request of a backup or a restore; see ``backup.requests``. It may make the engine ``overdue``."""
        return self._transfers.answer(self._partition, request)

    def _open(self) -> None:
        self._partition = partition = self._new_partition()
        self._controller, self._publisher = Controller(partition), Publisher(partition)

    def _reopen(self) -> None:
        """Take up what a restore has put in the store."""
        backlog, clock = self._partition.backlog, self.clock
        had_caches = not all(tenant.quarantine for tenant in self._partition.tenants.resident.values())
        rounds = self.rounds
        self._open()
        self._publisher.rounds = rounds
        self._partition.backlog.take_over(backlog)
        self._partition.clock, self._transfers.must_reopen = clock, False
        if had_caches:  # They are large and few objects, which the collector would leave for a long time.
            gc.collect()

    def _find(self, name: str) -> Tenant | None:
        self._partition.trim()
        return self._partition.tenants.find(name)

    def _intake(
        self, events: Events, outbox: Outbox, now: int, resumed: list[Deferred] | None = None
    ) -> tuple[Intake, Pipeline]:
        batch = Batch(events, self._partition.tenants.resident, resumed)
        pipeline = Pipeline(self._partition, batch, outbox, now)
        return Intake(self._partition, pipeline, outbox, self._controller, self._present), pipeline

    def _resume(self, outbox: Outbox) -> None:
        """Give a turn to some of the tenants that have deferred events."""
        backlog = self._partition.backlog
        taken = backlog.take()
        if events := [event for own in taken.values() for event in own]:
            kinds, values, times = ([getattr(event, name) for event in events] for name in ("kind", "value", "time"))
            headers = {position: event.headers for position, event in enumerate(events) if event.headers}
            inputs = Inputs(kinds, values, times, lambda at: events[at].origin, backlog.tokens(events), headers)
            intake, pipeline = self._intake(decode_batch(inputs, self.config.limits), outbox, self.clock, events)
            intake.take_all()
            for code in taken:
                backlog.put_back(code, pipeline.left[code])
                self._partition.timers.schedule(code)

    def _apply_deadlines(self, outbox: Outbox) -> None:
        """Those of tenants that had no event to meet them: first waits for advice, then timers, then the sweep."""
        partition, gatherings, timers = self._partition, self._partition.gatherings, self._partition.timers
        if gatherings.open and (waiting := gatherings.all_due(self._present)[:DUE_AT_ONCE]):
            intake, pipeline = self._intake(self._no_events, outbox, self.clock)
            for code in waiting:
                if tenant := self._runnable(code):
                    intake.end_waits(tenant, 0, self.clock, self._present, DUE_AT_ONCE / len(waiting))
            pipeline.flush(0)
        for code in partition.tenants.changed_codes() if timers else ():
            timers.schedule(code)
        if timers.any_due(clock := partition.clock):
            self._run_timers(timers.take_due(clock, DUE_AT_ONCE), outbox)
        if partition.deadlines.may_be_due(clock):
            partition.deadlines.sweep(clock, turns.nanoseconds() + turns.TURN)
        if partition.truths.any_due(clock):
            self._forget_targets()
        outbox.end_labels()

    def _forget_targets(self) -> None:
        """A tenant that is behind may still need its targets, and is left for a later call."""
        partition, truths, left, behind = self._partition, self._partition.truths, DUE_AT_ONCE, []
        while left > 0 and (code := truths.take_due(self.clock)) is not None:
            left -= 1
            try:
                if code in partition.backlog.chunks or partition.gatherings.due(code) < self.clock:
                    behind.append(code)
                elif (tenant := partition.tenants.by_code(code)) and not tenant.quarantine:
                    left -= truths.expire(tenant, self.clock, DUE_AT_ONCE)
            except CompilingError:
                behind.append(code)
        for code in behind:
            truths.look_at(code, self.clock - 1)

    def _run_timers(self, codes: list[int], outbox: Outbox) -> None:
        partition = self._partition
        due = [self._runnable(code) for code in codes if partition.gatherings.due(code) >= self.clock]
        tenants = list(filter(None, due))
        operations = np.zeros(len(tenants), ops.OPERATION)
        operations["kind"], operations["clock"], operations["group"] = ops.TICK, self.clock, range(len(tenants))
        operations["head"] = [tenant.address for tenant in tenants]
        partition.runner.begin_run(turns.TURN)  # Even a replay's memory must not grow with what falls due.
        partition.runner.join(operations, 0, tenants.__getitem__)
        for code in codes:
            partition.timers.schedule(code)

    def _runnable(self, code: int) -> Tenant | None:
        """A tenant whose deadlines may be acted on now. One in quarantine is let be until the next start."""
        partition = self._partition
        if code in partition.backlog.chunks:
            return None
        try:
            tenant = partition.tenants.by_code(code)
        except CompilingError:
            return None
        if tenant is None or tenant.quarantine:
            partition.timers.suspend(code)
            partition.gatherings.suspend(code)
            return None
        return tenant

    def _finish(self, outbox: Outbox, publish: bool, began: int) -> Result:
        partition, result = self._partition, outbox.result
        outbox.save()
        news, whole = partition.save()
        for tenant in whole:
            if tenant.feed:
                result.policies.append((tenant.key, encode_within(tenant.policy(), partition.record_bytes)))
        news, partition.tenants.quarantined = news | partition.tenants.quarantined, set()
        self._publisher.step(news, publish, result, began)
        partition.overview.save(whole)
        result.learned, partition.runner.learned = partition.runner.learned, []
        result.changes = partition.take_changes()
        return result
