"""Spreading: one truth becomes a label for each question about its target. See ``engine.truths`` for the terms.

Nothing about a target changes until the join has reached the event, which may be deferred until then. After that, each
copy of the truth is an ordinary label with an id, and is deferred as one.
"""

from typing import Any

import msgspec
import numpy as np

from hedgerow.engine.join import operations as ops
from hedgerow.engine.join.rules import RECENT, WHOLE
from hedgerow.engine.outbox import refusal
from hedgerow.engine.partition import Partition
from hedgerow.engine.pipeline import Pipeline
from hedgerow.engine.storage.rows import HELD, PENDING
from hedgerow.engine.tenant import Tenant
from hedgerow.engine.truths import Asked, Target, Truth, target_key
from hedgerow.errors import InputError
from hedgerow.events.base import milliseconds
from hedgerow.events.inputs import Label
from hedgerow.learners.draws import question_key
from hedgerow.model.calls import label_fault_packed
from hedgerow.model.layout import FAULTS
from hedgerow.model.model import Model
from hedgerow.model.packing import pack_label


class Spreader:
    def __init__(self, partition: Partition, pipeline: Pipeline) -> None:
        self._partition, self._truths = partition, partition.truths
        self._pipeline, self._batch = pipeline, pipeline.batch

    def follow_question(self, op: Any, position: int, tenant: Tenant, series: str) -> None:
        """For a question with a target that is ready to run: at ``position``, or else the last to be inserted."""
        source, time, clock = int(op["source"]), int(op["time"]), int(op["clock"])
        self._batch.targets[source] = key = target_key(tenant.code, series, int(op["target"]))
        target = self._truths.find(tenant.code, key)
        if target is None or (truth := target.truth) is None or truth.time + tenant["timeout"] < clock:
            return
        after = position + (source == position < len(self._batch.operations))
        if self._pipeline.flush(after) != ops.ANSWERED:
            return
        if not truth.met and (target := self._truths.find(tenant.code, key)):
            self._truths.set_truth(tenant, key, target, msgspec.structs.replace(truth, met=True))
            tenant["unmatched"] = max(0, tenant["unmatched"] - WHOLE // RECENT)
        self._tell(after, tenant, [self._batch.ids[source]], Label.model_validate_json(truth.value), truth, time, clock)

    def take_truth(self, position: int, tenant: Tenant, model: Model, event: Label) -> bool:
        """Returns False if it must be deferred. If it is refused, nothing has changed."""
        op, pipeline, outcome = self._batch.operations[position], self._pipeline, pack_label(event)
        time, clock, op["kind"] = int(op["time"]), int(op["clock"]), ops.TICK
        if fault := label_fault_packed(model.plan.words, outcome):
            raise InputError(FAULTS[fault])
        if pipeline.flush(position + 1) == ops.DEFERRED:
            return True
        if (tenant.exists and not pipeline.catch_up(tenant, clock)) or tenant.name in pipeline.waiting:
            return False
        assert event.series is not None and event.target_time is not None
        key = target_key(tenant.code, event.series, milliseconds(event.target_time))
        target = self._truths.open(tenant, key, clock) or Target(time)
        ids, first = self._open_ids(tenant, self._truths.questions(key, target), time), target.truth
        if first and not _replaces(event, Label.model_validate_json(first.value), bool(ids) or not first.met):
            status = ops.DUPLICATE
        else:
            if not (ids or first):
                self._admit_early(tenant, clock)
            value, origin = (
                event.model_dump_json(exclude_none=True).encode(),
                self._batch.events.inputs.origin(position),
            )
            self._truths.set_truth(tenant, key, target, truth := Truth(value, time, origin, bool(ids)))
            self._tell(position + 1, tenant, ids, event, truth, time, clock)
            status = ops.GATHERING if not ids else ops.KEPT if tenant["default"] or tenant["hold"] else ops.APPLIED
        op["kind"], op["status"] = ops.NOTE, status
        pipeline.run_again(position)
        return True

    def _admit_early(self, tenant: Tenant, clock: int) -> None:
        most = self._partition.limits.pending
        if self._truths.waiting(tenant.code) >= most:
            self._truths.expire(tenant, clock)
        if self._truths.waiting(tenant.code) >= most:
            reason, detail = refusal(ops.FULL, 0)
            raise InputError(detail, reason)
        tenant["unmatched"] += (WHOLE - tenant["unmatched"]) // RECENT

    def _open_ids(self, tenant: Tenant, questions: list[Asked], time: int) -> list[str]:
        """Those that can take a label at this time, in the order of asking."""
        if not questions:
            return []
        rows = np.zeros(len(questions), ops.OPERATION)
        keys = b"".join(question_key(tenant.code, asked.id) for asked in questions)
        rows["head"], rows["key"] = tenant.address, np.frombuffer(keys, np.int64).reshape(-1, 2)
        self._partition.runner.peek(rows)
        found = zip(questions, rows[["status", "time", "target", "fault"]].tolist(), strict=True)
        ids = (
            asked.id
            for asked, (state, since, deadline, superseded) in found
            if state in (PENDING, HELD) and since == asked.time and time <= deadline and not superseded
        )
        return list(dict.fromkeys(ids))

    def _tell(
        self, position: int, tenant: Tenant, ids: list[str], event: Label, truth: Truth, time: int, clock: int
    ) -> None:
        """Insert a label for each id, ahead of ``position``."""
        outcome = pack_label(event)
        for id in ids:
            op = self._pipeline.insert(position)
            op["source"], op["group"] = source, _ = self._batch.add_source(tenant, id)
            op["kind"], op["head"], op["time"], op["clock"] = ops.TELL, tenant.address, time, clock
            op["key"], op["revision"] = np.frombuffer(question_key(tenant.code, id), np.int64), event.revision or 0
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
