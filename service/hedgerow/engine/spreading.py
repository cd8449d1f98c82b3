"""Spreading: one truth becomes a label for each question about its target. See ``engine.truths`` for the terms.

Nothing about a target changes until the join has reached the event, which may be deferred until then. After that, each
copy of the truth is an ordinary label with an id, and is deferred as one. The usual truth need not wait for the join:
it is its target's first, and meets open questions that neither a timer nor an operation still to run can touch.
"""

from functools import cached_property
from itertools import count
from typing import Any

import msgspec
import numpy as np

from hedgerow.engine.join import operations as ops
from hedgerow.engine.join.rules import RECENT, WHOLE
from hedgerow.engine.join.view import Key, Operation
from hedgerow.engine.outbox import refusal
from hedgerow.engine.partition import Partition
from hedgerow.engine.pipeline import Pipeline
from hedgerow.engine.storage.rows import HELD, PENDING
from hedgerow.engine.tenant import Tenant
from hedgerow.engine.truths import Target, Truth, target_key
from hedgerow.errors import InputError
from hedgerow.events.base import milliseconds
from hedgerow.events.inputs import Kind, Label
from hedgerow.learners.draws import question_key
from hedgerow.model.calls import label_fault_packed
from hedgerow.model.layout import FAULTS
from hedgerow.model.model import Model
from hedgerow.model.packing import pack_label

_FIELDS = tuple(Label.model_fields)


class Spreader:
    def __init__(self, partition: Partition, pipeline: Pipeline) -> None:
        self._partition, self._truths = partition, partition.truths
        self._pipeline, self._batch = pipeline, pipeline.batch
        self._last_asked: dict[bytes, int] = {}  # by target: the position of its last question in this batch

    def follow_question(self, op: Operation, position: int, tenant: Tenant, series: str) -> None:
        """For a question with a target that is ready to run: at ``position``, or else the last to be inserted."""
        source, time, clock = op.source, op.time, op.clock
        self._batch.targets[source] = key = target_key(tenant.code, series, op.target)
        self._last_asked[key] = position
        if (truth := self._truths.truth_of(tenant.code, key)) is None or truth.time + tenant["timeout"] < clock:
            return
        after = position + (source == position < len(self._batch.operations))
        if self._pipeline.flush(after) != ops.ANSWERED:
            return
        if not truth.met and (target := self._truths.find(tenant.code, key)):
            self._truths.set_truth(tenant, key, target, msgspec.structs.replace(truth, met=True))
            tenant["unmatched"] = max(0, tenant["unmatched"] - WHOLE // RECENT)
        self._tell(after, tenant, [self._batch.ids[source]], Label.model_validate_json(truth.value), truth, time, clock)

    def take_truth(self, op: Operation, position: int, tenant: Tenant, model: Model, event: Any) -> bool:
        """Returns False if it must be deferred. If it is refused, nothing has changed."""
        pipeline, outcome, time, clock, op.kind = self._pipeline, pack_label(event), op.time, op.clock, ops.TICK
        if fault := label_fault_packed(model.plan.words, outcome):
            raise InputError(FAULTS[fault])
        key = target_key(tenant.code, event.series, milliseconds(event.target_time))
        timed = tenant["default"] or tenant["hold"]
        target = None if timed or tenant["held"] else self._settled_target(tenant, key)
        ids = self._open_ids(tenant, key, target, max(time, clock))
        if not (target and ids and self._labelled.isdisjoint(ids)):
            if pipeline.flush(position + 1) == ops.DEFERRED:
                return True
            if (tenant.exists and not pipeline.catch_up(tenant, clock)) or tenant.name in pipeline.waiting:
                return False
            target = self._truths.open(tenant, key, clock) or Target(time)
            ids = self._open_ids(tenant, key, target, time)
        first = target.truth
        if first and not _replaces(event, Label.model_validate_json(first.value), bool(ids) or not first.met):
            status = ops.DUPLICATE
        else:
            if not (ids or first):
                self._admit_early(tenant, clock)
            given = {name: value for name in _FIELDS if (value := getattr(event, name)) is not None}
            truth = Truth(msgspec.json.encode(given), time, self._batch.events.inputs.origin(position), bool(ids))
            self._truths.set_truth(tenant, key, target, truth)
            self._tell(position + 1, tenant, ids, event, truth, time, clock)
            status = ops.GATHERING if not ids else ops.KEPT if timed else ops.APPLIED
        op.kind, op.status = ops.NOTE, status
        pipeline.run_again(position)
        return True

    def _settled_target(self, tenant: Tenant, key: bytes) -> Target | None:
        """The target, if it has no truth yet, and the join has seen all the questions about it."""
        if key in self._last_asked and not self._pipeline.has_run(self._last_asked[key]):
            return None
        target = self._truths.find(tenant.code, key)
        return target if target and not target.truth else None

    @cached_property
    def _labelled(self) -> set[str]:
        """The ids that get a label in this batch, whatever their tenants."""
        events = self._batch.events
        labels = np.flatnonzero(events.kinds == Kind.LABEL).tolist()
        return {events.ids[at] for at in labels if getattr(events.objects.get(at), "id", "") is not None}

    def _admit_early(self, tenant: Tenant, clock: int) -> None:
        most = self._partition.limits.pending
        if self._truths.waiting(tenant.code) >= most:
            self._truths.expire(tenant, clock)
        if self._truths.waiting(tenant.code) >= most:
            reason, detail = refusal(ops.FULL, 0)
            raise InputError(detail, reason)
        tenant["unmatched"] += (WHOLE - tenant["unmatched"]) // RECENT

    def _open_ids(self, tenant: Tenant, key: bytes, target: Target | None, time: int) -> list[str]:
        """Those of a target's questions that can take a label at this time, in the order of asking."""
        if not (questions := self._truths.questions(key, target) if target else []):
            return []
        rows = bytearray().join(Operation(tenant.address, Key(question_key(tenant.code, it.id))) for it in questions)
        self._partition.runner.peek(np.frombuffer(rows, ops.OPERATION))
        ids = []
        for asked, at in zip(questions, count(0, ops.OPERATION.itemsize)):
            row = Operation.from_buffer(rows, at)
            if row.status in (PENDING, HELD) and row.time == asked.time and time <= row.target and not row.fault:
                ids.append(asked.id)
        return list(dict.fromkeys(ids))

    def _tell(
        self, position: int, tenant: Tenant, ids: list[str], event: Label, truth: Truth, time: int, clock: int
    ) -> None:
        """Insert a label for each id, ahead of ``position``."""
        outcome = pack_label(event)
        self._labelled.update(ids)
        for id in ids:
            op = self._pipeline.insert(position)
            op.source, op.group = source, _ = self._batch.add_source(tenant, id)
            op.kind, op.head, op.time, op.clock = ops.TELL, tenant.address, time, clock
            op.key, op.revision = Key(question_key(tenant.code, id)), event.revision or 0
            self._pipeline.point(op, outcome)
            self._batch.copies[source] = truth


def _replaces(event: Label, first: Label, can_change: bool) -> bool:
    """Whether a further truth takes the place of the first, or else only repeats it. Raises if it contradicts it."""
    rise = (event.revision or 0) - (first.revision or 0)
    if rise > 0 and can_change:
        return True
    if rise < 0 or pack_label(event) == pack_label(first):
        return False
    raise InputError(
        "label: this series and target_time already have another, which stands. A higher revision replaces one within "
        "label_hold",
        "conflicting_label",
    )
