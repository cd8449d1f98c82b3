"""Writes a batch's outputs and replies."""

from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.engine import health
from hedgerow.engine.batch import Batch, sum_up
from hedgerow.engine.join import operations as ops
from hedgerow.engine.partition import Partition
from hedgerow.engine.storage.store import StateStore
from hedgerow.engine.tenant import Tenant
from hedgerow.errors import DamagedStateError, InputError
from hedgerow.events.batches import Origin, Reply, Result, Status
from hedgerow.events.decoding import address_of
from hedgerow.events.refused import ORIGINAL_BYTES, as_refused
from hedgerow.model.layout import FAULTS
from hedgerow.model.model import Model
from hedgerow.model.packing import read_answer

FRAME_BYTES = 16_000  # the most that an output takes besides its options or its original
LONG_ANSWER, REPEATED_BYTES = 4000, 32_000_000
encode = msgspec.json.Encoder().encode

STATUSES: dict[int, Status] = {  # These are the first statuses, in order.
    ops.ANSWERED: "answered",
    ops.APPLIED: "applied",
    ops.KEPT: "held",
    ops.WAITING: "waiting",
    ops.GATHERING: "waiting",
    ops.DUPLICATE: "duplicate",
}
_REFUSALS = {
    ops.ORPHAN: ("orphan", "id: no question with this id was open within label_timeout of the label"),
    ops.SUPERSEDED: ("superseded", "id: the tenant's learner was discarded after this question, so it is not scored"),
    ops.OTHER_QUESTION: (
        "conflicting_question",
        "advice: this id was answered on other advice, and the first answer stands. To merge records from several "
        "models, name them in the setting experts, with an advice_wait that is long enough",
    ),
    ops.OTHER_LABEL: (
        "conflicting_label",
        "label: this id already has another label, which stands. A higher revision replaces one within label_hold",
    ),
    ops.FULL: ("limit", "the tenant already has as many waiting questions or labels as limits.pending allows"),
}
_UNMET = "series: no question about this series and target_time was open within label_timeout of the label"


def refusal(status: int, fault: int) -> tuple[str, str]:
    """The reason and the detail for a status of the join."""
    if status != ops.REFUSED:
        return _REFUSALS[status]
    if fault == ops.FAILED:
        return (
            "internal",
            "the tenant's learner raised an error on this event; a Predictor with its settings shows which",
        )
    return "invalid", FAULTS[fault]


def check_answer_fits(model: Model, question: Any, most_bytes: int) -> None:
    """A prediction names each option of its question, with a chance. Raises ``InputError`` if that is too much."""
    if model.plan.task != "number":
        options = {*model.names, *question.advice} if model.plan.task == "choice" and question.advice else set()
        for advice in (question.advice or {}).values():
            options.update(advice if isinstance(advice, dict | list) else [advice])
        if (size := len(encode(list(options))) + 26 * len(options) + FRAME_BYTES) > most_bytes:
            raise InputError(
                f"advice: the prediction could take {size} bytes, and its topic takes {most_bytes}", "limit"
            )


class _Plain(msgspec.Struct, gc=False):
    """A prediction with nothing but a number."""

    tenant: str
    id: str
    prediction: float
    rounds: int


class _Source(NamedTuple):
    topic: str
    partition: int
    offset: int
    value: bytes | None


_decode_source = msgspec.msgpack.Decoder(_Source).decode


def waiting_labels(store: StateStore) -> Iterator[tuple[str | None, Origin]]:
    """The tenant and the origin of each committed label that waits for its question."""
    for _, note in store.scan(b"o"):
        topic, partition, offset, value = _decode_source(note)
        yield address_of(value)[0], (topic, partition, offset)


class Outbox:
    """Without ``predictions`` it writes none, for a caller who wants only the accounts."""

    def __init__(self, partition: Partition, predictions: bool = True) -> None:
        self._partition, self._predictions = partition, predictions
        self._early: dict[int, tuple[Batch, int]] = {}  # the sources of this batch's early labels, by origin number
        self._repeated = 0
        self.result = Result()

    def deliver(self, batch: Batch, operations: NDArray[Any]) -> list[int]:
        """Deal with the join's outcomes, but for deferrals. Returns how many there are of each status."""
        statuses, answers, result = operations["status"], np.empty((6, len(operations)), np.int64), self.result
        sum_up(operations, tally := np.zeros(ops.DONE + 1, np.int64), answers)
        counts = tally.tolist()
        for status in compress(STATUSES, counts):
            result.statuses[STATUSES[status]] += counts[status]
        if counts[ops.ANSWERED] and self._predictions:
            self._publish(batch, operations, answers[:, : counts[ops.ANSWERED]])
        if counts[ops.WAITING]:
            for source, origin in operations[["source", "answer"]][statuses == ops.WAITING].tolist():
                self._early[origin] = batch, source
        if counts[ops.FORWARDED]:
            for source, group in operations[["source", "group"]][statuses == ops.FORWARDED].tolist():
                tenant = batch.names[group] or ""
                result.forwards.append((source, tenant, self._partition.route(tenant) or 0))
        if any(counts[ops.ORPHAN : ops.REJECTED + 1]):
            for op in operations[(statuses >= ops.ORPHAN) & (statuses <= ops.REJECTED)]:
                self._reject(batch, op)
        if (batch.accesses or batch.events.inputs.replies) and counts[ops.ANSWERED] < len(operations):
            self._acknowledge(batch, operations, statuses)
        if batch.ignoring:
            self._note_ignored(batch, operations[statuses <= ops.DUPLICATE])
        self.end_labels()
        return counts

    def reply(self, batch: Batch, source: int, status: Status, body: Any) -> None:
        if source in (replies := batch.events.inputs.replies):
            self.result.replies[replies[source]] = Reply(status, encode(body))

    def answer(self, tenant: Tenant, op: Any) -> dict[str, Any]:
        """The fields of the answer that an operation points to."""
        words = self._partition.blocks.read(op["answer"], op["answer_size"])
        words = self._partition.schemas.upgrade_ticket(words, int(op["schema"]), tenant.model, answer_only=True)
        return read_answer(words)

    def end_labels(self) -> None:
        """Deal with the labels that have ended outside the view of their own events."""
        runner = self._partition.runner
        if not (runner.endings or self._partition.truths.orphans):
            return
        for code, time, origin, status, fault in runner.endings:
            if status != ops.APPLIED:
                tenant = self._partition.tenants.by_code(code)
                assert tenant
                self._publish_rejection(self._origin(origin), *refusal(status, fault), time, tenant.name)
            if origin:
                self.forget_origin(origin)
        runner.endings.clear()
        for truth, time in self._partition.truths.orphans:
            self._publish_rejection(_Source(*truth.origin, truth.value), "orphan", _UNMET, time)
        self._partition.truths.orphans.clear()

    def forget_origin(self, origin: int) -> None:
        """Drop the note of where an early label came from."""
        if not self._early.pop(origin, None):
            self._note(origin)  # A large value must be read before it is deleted.
            self._partition.store.delete(origin_key(origin))

    def _origin(self, origin: int) -> _Source:
        if not origin:  # A held label has none, and nor has the default.
            return _Source("", 0, 0, None)
        return _source(*self._early[origin]) if origin in self._early else _decode_source(self._note(origin))

    def _note(self, origin: int) -> memoryview:
        if (note := self._partition.store.get(origin_key(origin))) is None:
            raise DamagedStateError("the origin of a stored label is missing")
        return note

    def save(self) -> None:
        """Note where the labels came from that still wait at the end of the batch."""
        for origin, place in self._early.items():
            self._partition.store.put(origin_key(origin), msgspec.msgpack.encode(_source(*place)))

    def _publish(self, batch: Batch, operations: NDArray[Any], answers: NDArray[Any]) -> None:
        sources, groups, counts, plains = answers[:4].tolist()
        names, echoes = list(map(batch.names.__getitem__, groups)), batch.echoes
        ids, values = map(batch.ids.__getitem__, sources), answers[4].view(np.float64).tolist()
        made: Iterator[Any] = map(_Plain, names, ids, values, counts)
        if echoes or not all(plains):
            made = (
                simple if is_plain and source not in echoes else self._prediction(batch, operations[place])
                for simple, is_plain, source, place in zip(made, plains, sources, answers[5].tolist(), strict=True)
            )
        published = list(zip(map(str.encode, names), map(encode, made), strict=True))
        if headers := batch.headers:
            numbered = enumerate(sources, len(self.result.predictions))
            self.result.headers |= {place: headers[source] for place, source in numbered if source in headers}
        self.result.predictions += published
        if replies := batch.events.inputs.replies:
            for source, (_, body) in zip(sources, published, strict=True):
                if source in replies:
                    self.result.replies[replies[source]] = Reply("answered", body)

    def _prediction(self, batch: Batch, op: Any) -> dict[str, Any]:
        tenant, source = batch.tenants[op["group"]], int(op["source"])
        plain = op["plain"] and {"prediction": float(op["prediction"]), "rounds": int(op["rounds"])}
        answer = plain or self.answer(tenant, op)
        return {"tenant": tenant.name, "id": batch.ids[source], **answer, **batch.echoes.get(source, {})}

    def _acknowledge(self, batch: Batch, operations: NDArray[Any], statuses: NDArray[Any]) -> None:
        """Take the fresh accesses, and reply to those who wait for anything but a new prediction or a rejection."""
        replies = batch.events.inputs.replies
        for place, (source, status) in enumerate(zip(operations["source"].tolist(), statuses.tolist(), strict=True)):
            if not ops.ANSWERED < status <= ops.DUPLICATE or not (source in replies or source in batch.accesses):
                continue
            op = operations[place]
            tenant = batch.tenants[op["group"]]
            if source in batch.accesses:
                if status == ops.APPLIED:
                    tenant.feed.apply(accesses := batch.accesses[source])
                    self._partition.curves.count_accesses(tenant, len(accesses.ids), int(op["time"]))
                if source in replies:
                    self.reply(batch, source, STATUSES[status], tenant.policy())
            elif status == ops.DUPLICATE and op["answer_size"]:
                if first := self._repeat(batch, op):
                    self.reply(batch, source, "duplicate", first)
                else:
                    detail = f"id: it was answered, but a batch repeats at most {REPEATED_BYTES} bytes of answers"
                    body = {"reason": "limit", "detail": f"{detail}; ask again", "tenant": tenant.name}
                    self.reply(batch, source, "rejected", body | {"id": batch.ids[source]})
            else:
                body = {"tenant": tenant.name, "id": batch.ids[source], "status": STATUSES[status]}
                self.reply(batch, source, STATUSES[status], body)

    def _repeat(self, batch: Batch, op: Any) -> dict[str, Any]:
        """The first answer again. A short retry can ask for a long answer, so a batch repeats only so much of those."""
        size = 0 if op["plain"] else 8 * int(op["answer_size"])
        self._repeated += size if size > LONG_ANSWER else 0
        return {} if size > LONG_ANSWER and self._repeated > REPEATED_BYTES else self._prediction(batch, op)

    def _reject(self, batch: Batch, op: Any) -> None:
        source, status, time = int(op["source"]), int(op["status"]), int(op["time"])
        error = batch.errors.get(source) if status == ops.REJECTED else None
        reason, detail = (error.reason, str(error)) if error else refusal(status, int(op["fault"]))
        record = self._publish_rejection(_source(batch, source), reason, detail, time)
        if status == ops.OTHER_QUESTION and source in batch.events.inputs.replies:
            batch.echoes.pop(source, None)  # They are this event's, and not the first question's.
            record |= self._repeat(batch, op)
        self.reply(batch, source, "rejected", record)
        if op["exists"] and status != ops.ORPHAN:  # Orphans have a finding of their own.
            health.note_rejection(batch.tenants[op["group"]], reason, time)
            self._partition.tenants.touch(batch.tenants[op["group"]], time)

    def _note_ignored(self, batch: Batch, taken: NDArray[Any]) -> None:
        latest = np.full(len(batch.names), -1)
        np.maximum.at(latest, taken["group"], taken["time"])
        for group in np.flatnonzero(latest[: len(batch.events.groups)] >= 0).tolist():
            if ignored := batch.events.groups[group][2]:
                health.note_ignored(batch.tenants[group], ignored, latest.item(group))

    def _publish_rejection(
        self, source: _Source, reason: str, detail: str, time: int, tenant: str | None = None
    ) -> dict[str, Any]:
        topic, partition, offset, value = source
        tenant, id = address_of(value) if value else (tenant, None)
        record = {"reason": reason, "detail": detail[:1000], "tenant": tenant, "id": id, "time": time}
        record |= {"topic": topic, "partition": partition, "offset": offset}
        value = refused.original if (refused := as_refused(value)) else value
        most = min(ORIGINAL_BYTES, max(self._partition.record_bytes - FRAME_BYTES, 0) * 3 // 4)
        original = {"original": value and value[:most], "truncated": len(value or b"") > most}
        self.result.rejected.append((tenant.encode() if tenant else None, encode(record | original)))
        self.result.reasons[reason] += 1
        self._partition.rejections.add(record, value)
        return record


def _source(batch: Batch, source: int) -> _Source:
    record = batch.record(source, 0)
    return _Source(*record.origin, record.value)


def origin_key(origin: int) -> bytes:
    return b"o" + origin.to_bytes(8)
