"""The schemas of rows: which fields a release gave them, stored by name and once.

Each block carries the number of its schema. A block of another schema is converted whenever it is read, and its
tickets one by one when they are needed, so an upgrade rewrites nothing and a crash cannot catch it half done.
"""

from functools import cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.storage.rows import (
    BLOCK,
    BLOCK_HEAD,
    EARLY,
    LABEL,
    LABEL_WORDS,
    LEARNED_WORDS,
    PENDING,
    ROW,
    ROW_HEAD,
    ROWS_PER_BLOCK,
    digest_of,
)
from hedgerow.engine.storage.store import StateStore
from hedgerow.errors import DamagedStateError
from hedgerow.jit import Ints, Words, fields, inner, kernel, rows, span
from hedgerow.model import schema
from hedgerow.model.layout import copy
from hedgerow.model.model import Model

FORMAT_1 = 0  # the number of format 1's schema, which was not stored
_BYTE = np.dtype(np.uint8)


class Schema(msgspec.Struct, frozen=True):
    row: tuple[tuple[str, int], ...]  # each field's name and bytes. All are whole numbers, little-endian.
    ticket: bytes


_FORMAT_1_ROW = (
    *(("key", 16), ("tenant", 8), ("time", 8), ("deadline", 8), ("window", 8)),
    *(("epoch", 4), ("state", 4), ("size", 8)),
)


class Schemas:
    def __init__(self, store: StateStore) -> None:
        self._store = store
        self.known = {FORMAT_1: Schema(_FORMAT_1_ROW, schema.FORMAT_1_TICKET)}
        for key, value in store.scan(b"y"):
            self.known[int.from_bytes(key[1:])] = msgspec.msgpack.decode(value, type=Schema)
        ours = Schema(tuple((name, ROW[name].itemsize) for name in ROW.names or ()), schema.ticket_schema())
        self.current = next((number for number, it in self.known.items() if it == ours), len(self.known))
        self._is_stored = self.current in self.known
        self.known[self.current] = ours

    def save(self) -> None:
        """Call it with any other change."""
        if not self._is_stored:
            self._store.put(b"y" + self.current.to_bytes(2), msgspec.msgpack.encode(self.known[self.current]))
            self._is_stored = True

    def adopt(self, theirs: dict[int, Schema]) -> dict[int, int]:
        """Store another partition's schemas, and give the number here for each of its numbers."""
        for one in theirs.values():
            if one not in self.known.values():
                self._store.put(b"y" + len(self.known).to_bytes(2), msgspec.msgpack.encode(one))
                self.known[len(self.known)] = one
        ours = {one: number for number, one in self.known.items()}
        return {number: ours[one] for number, one in theirs.items()}

    def upgrade_block(self, stored: memoryview) -> memoryview:
        """A block with today's fields in its rows. They keep their places, and new fields are 0."""
        number = int.from_bytes(stored[2:4], "little")
        if number == self.current:
            return stored
        old, (sources, old_head) = np.frombuffer(stored).copy(), _sources(self._find(number).row)
        new = np.zeros(len(old) + ROWS_PER_BLOCK * (ROW_HEAD + LABEL_WORDS))
        return new[: convert(old, old_head, sources, number == FORMAT_1, new, self.current)].data.cast("B")

    def upgrade_ticket(self, ticket: Words, number: int, model: Model | None, answer_only: bool = False) -> Words:
        if number == self.current:
            return ticket
        return schema.upgrade_ticket(ticket.copy(), self._find(number).ticket, model, answer_only)

    def _find(self, number: int) -> Schema:
        if number not in self.known:
            raise DamagedStateError(f"the stored schema with the number {number} is missing")
        return self.known[number]


def upgrade_heads(stored: bytes, theirs: Schema) -> NDArray[Any]:
    """Rows without their bodies, with today's fields. New ones are 0."""
    sources, size = _sources(theirs.row)
    given = np.frombuffer(stored, np.uint8).reshape(-1, 8 * size)
    return (given.take(sources, axis=1) * (sources >= 0)).ravel().view(ROW)


@cache
def _sources(stored: tuple[tuple[str, int], ...]) -> tuple[Ints, int]:
    """For each byte of today's row, the byte of a stored row that it comes from, or -1. Then that row's words."""
    sources, at = np.full(ROW.itemsize, -1), 0
    ours: Any = ROW.fields
    for name, size in stored:
        if name in ours:
            kept = min(size, ROW[name].itemsize)
            sources[ours[name][1] :][:kept] = range(at, at + kept)
        at += size
    return sources, at // 8


@kernel
def convert(old: Words, old_head: int, sources: Ints, format_1: bool, new: Words, schema: int) -> int:
    """Write a block's rows into the zeros of ``new``, and return its length."""
    before, after, at = fields(old, BLOCK), fields(new, BLOCK), BLOCK_HEAD
    for i in range(before.count):
        start, end = before.starts[i] + 0, before.starts[i + 1] + 0 if i + 1 < before.count else before.used + 0
        given, taken = rows(span(old, start, old_head), _BYTE), rows(span(new, at, ROW_HEAD), _BYTE)
        for byte in range(len(sources)):
            if sources[byte] >= 0:
                taken[byte] = given[sources[byte]]
        row, body = fields(span(new, at, ROW_HEAD), ROW), span(old, start + old_head, end - start - old_head)
        if format_1 and row.state != PENDING and len(body):
            body = upgrade_format_1_label(row, body, span(new, at + ROW_HEAD, LABEL_WORDS))
            end = copy(body, new, at + ROW_HEAD + (LABEL_WORDS if row.state == EARLY else LEARNED_WORDS))
        else:
            end = copy(body, new, at + ROW_HEAD)
        after.starts[i], row.size, at = at, end - at - ROW_HEAD, end
    after.count, after.schema, after.used = before.count, schema, at
    return at


@inner
def upgrade_format_1_label(row: Any, body: Words, target: Words) -> Words:
    """In format 1 a body began with one word: an early label's origin, or else a digest. Returns the rest."""
    label, rest = fields(target, LABEL), span(body, 1, len(body) - 1)
    if row.state == EARLY:
        label.digest, label.time, label.origin = digest_of(rest), row.time, int(body[0])
        row.label = LABEL_WORDS + len(rest)
    else:
        label.digest, row.label = body[0], LEARNED_WORDS
    return rest
