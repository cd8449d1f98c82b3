"""Writes a batch's outputs and replies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.engine import work
from hedgerow.engine.pages import Pages
from hedgerow.engine.storage.store import StateStore
from hedgerow.engine.tenants import Tenant
from hedgerow.errors import DamagedStateError
from hedgerow.events.batches import Inputs, Reply, Result, Status
from hedgerow.events.decoding import address_of
from hedgerow.model.layout import FAULTS, TICKET, TICKET_WORDS
from hedgerow.model.packing import read_answer

ORIGINAL_BYTES = 600_000  # In base64 it still fits the default size of a Kafka record.
LONG_ANSWER, REPEATED_BYTES = 4000, 32_000_000
encode = msgspec.json.Encoder().encode

STATUSES: dict[int, Status] = {
    work.ANSWERED: "answered",
    work.APPLIED: "applied",
    work.WAITING: "waiting",
    work.DUPLICATE: "duplicate",
}
_REFUSALS = {
    work.ORPHAN: ("orphan", "id: no question with this id was open within label_timeout of the label"),
    work.SUPERSEDED: ("superseded", "id: the tenant's learner was replaced after this question, so it is not scored"),
    work.CONFLICT: ("conflicting_label", "label: this id already has another label, and the first one stands"),
    work.FULL: ("limit", "the tenant already has as many waiting questions or labels as limits.pending allows"),
}


def refusal(status: int, fault: int) -> tuple[str, str]:
    """The reason and the detail for a status of the join."""
    return ("invalid", FAULTS[fault]) if status == work.REFUSED else _REFUSALS[status]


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


class Outbox:
    def __init__(self, table: StateStore, pages: Pages, inputs: Inputs) -> None:
        self._table, self._pages, self._inputs = table, pages, inputs
        self._early: dict[int, int] = {}  # positions by serial number
        self._repeated = 0
        self.result = Result()

    def deliver(
        self, outs: NDArray[Any], positions: Sequence[int], tenants: Sequence[Tenant], ids: Sequence[str]
    ) -> None:
        """Publish the predictions among the join's outcomes, and answer those who wait."""
        answered = np.flatnonzero(outs["status"] == work.ANSWERED)
        picked, places = outs[answered], answered.tolist()
        published = [
            (tenants[i].key, encode(_Plain(tenants[i].name, ids[i], prediction, rounds)))
            if plain
            else (tenants[i].key, self._prediction(tenants[i], ids[i], outs[i]))
            for i, prediction, rounds, plain in zip(
                places, picked["prediction"].tolist(), picked["rounds"].tolist(), picked["plain"].tolist(), strict=True
            )
        ]
        self.result.predictions += published
        if waiting := self._inputs.replies:
            bodies = dict(zip(places, published, strict=True))
            for i, (position, status) in enumerate(zip(positions, outs["status"].tolist(), strict=True)):
                if position in waiting and status in STATUSES:
                    if i in bodies:
                        body = bodies[i][1]
                    elif status == work.DUPLICATE and outs[i]["answer"] >= 0:
                        self.result.replies[self._inputs.replies[position]] = self._repeat(tenants[i], ids[i], outs[i])
                        continue
                    else:
                        body = encode({"tenant": tenants[i].name, "id": ids[i], "status": STATUSES[status]})
                    self.result.replies[self._inputs.replies[position]] = Reply(STATUSES[status], body)

    def account(self, outs: NDArray[Any], positions: Sequence[int]) -> None:
        """Count the join's outcomes, reject its refusals, and note where its early labels came from."""
        counts = np.bincount(outs["status"], minlength=work.FRESH + 1).tolist()
        for status, name in STATUSES.items():
            self.result.statuses[name] += counts[status]
        if counts[work.WAITING] or any(counts[work.ORPHAN : work.FRESH]):
            places = np.flatnonzero((outs["status"] >= work.WAITING) & (outs["status"] < work.FRESH))
            for i, (_, _, _, serial, status, _, fault) in zip(places.tolist(), outs[places].tolist(), strict=True):
                if status == work.WAITING:
                    self._early[serial] = positions[i]
                elif status != work.DUPLICATE:
                    self.reject(positions[i], *refusal(status, fault))

    def reply(self, position: int, status: Status, body: Any) -> None:
        if position in self._inputs.replies:
            self.result.replies[self._inputs.replies[position]] = Reply(status, encode(body))

    def reject(self, position: int, reason: str, detail: str) -> None:
        record = self._publish_rejection(self._source(position), reason, detail, self._inputs.times[position])
        self.reply(position, "rejected", record)

    def end_early_label(self, serial: int, status: int, fault: int, time: int) -> None:
        """Drop the note of where an early label came from, and reject the label unless it was applied."""
        position = self._early.pop(serial, None)
        if position is None:
            note = self._table.get(_source_key(serial))
            if note is None:
                raise DamagedStateError("the origin of a stored label is missing")
            self._table.delete(_source_key(serial))
        if status != work.APPLIED:
            source = self._source(position) if position is not None else _decode_source(note or b"")
            self._publish_rejection(source, *refusal(status, fault), time)

    def save(self) -> None:
        """Note where the labels came from that still wait at the end of the batch."""
        for serial, position in self._early.items():
            self._table.put(_source_key(serial), msgspec.msgpack.encode(self._source(position)))

    def _source(self, position: int) -> _Source:
        return _Source(*self._inputs.origin(position), self._inputs.values[position])

    def _prediction(self, tenant: Tenant, id: str, out: Any) -> bytes:
        extras = tenant.model.plan.learner.extras if tenant.model else ()
        return encode({"tenant": tenant.name, "id": id} | read_answer(self._pages.words_at(out["answer"]), extras))

    def _repeat(self, tenant: Tenant, id: str, out: Any) -> Reply:
        """The first answer again. A short retry can ask for a long answer, so a batch repeats only so much of those."""
        size = 8 * int(self._pages.words_at(out["answer"])[:TICKET_WORDS].view(TICKET)["answer"][0])
        self._repeated += size if size > LONG_ANSWER else 0
        if size > LONG_ANSWER and self._repeated > REPEATED_BYTES:
            detail = f"id: it was answered, but a batch repeats at most {REPEATED_BYTES} bytes of answers; ask again"
            return Reply("rejected", encode({"reason": "limit", "detail": detail, "tenant": tenant.name, "id": id}))
        return Reply("duplicate", self._prediction(tenant, id, out))

    def _publish_rejection(self, source: _Source, reason: str, detail: str, time: int) -> dict[str, Any]:
        topic, partition, offset, value = source
        tenant, id = address_of(value)
        record = {"reason": reason, "detail": detail[:1000], "tenant": tenant, "id": id, "time": int(time)}
        record |= {"topic": topic, "partition": partition, "offset": offset}
        original = {"original": value and value[:ORIGINAL_BYTES], "truncated": len(value or b"") > ORIGINAL_BYTES}
        self.result.rejected.append((tenant.encode() if tenant else None, encode(record | original)))
        self.result.reasons[reason] += 1
        return record


def _source_key(serial: int) -> bytes:
    return b"o" + serial.to_bytes(8)
