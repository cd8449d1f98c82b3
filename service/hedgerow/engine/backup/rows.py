"""Takes the live rows out of stored blocks, and puts them into another partition's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.backup.pieces import Rows
from hedgerow.engine.outbox import origin_key
from hedgerow.engine.partition import Partition
from hedgerow.engine.storage.rows import (
    BLOCK,
    BLOCK_HEAD,
    DEFAULTED,
    EARLY,
    LABEL,
    LABEL_WORDS,
    NEVER,
    ROW,
    ROW_HEAD,
    ROWS_PER_BLOCK,
    RowSet,
    begin_row,
    borrow,
    end_row,
    has_room,
    start_of,
)
from hedgerow.engine.storage.schemas import Schemas, upgrade_heads
from hedgerow.engine.storage.store import StateStore
from hedgerow.jit import Ints, Words, fields, kernel, span
from hedgerow.model.layout import copy

_ORIGIN = (LABEL.names or ()).index("origin")  # the word of an early label's body that has the number of its note


def take_out(store: StateStore, schemas: Schemas, blocks: list[tuple[memoryview, int]]) -> Rows:
    """From stored blocks, each with the mask of its live rows."""
    arrays = [np.frombuffer(schemas.upgrade_block(block), np.int64) for block, _ in blocks]
    words, offsets = np.concatenate(arrays), _starts(np.array([len(array) for array in arrays]))
    is_live = np.array([mask for _, mask in blocks])[:, None] >> np.arange(ROWS_PER_BLOCK) & 1 == 1
    starts = (offsets[:, None] + _records(words, offsets, BLOCK_HEAD, BLOCK)["starts"])[is_live]
    heads = _records(words, starts, ROW_HEAD, ROW)
    origins, early = list[bytes | None]([None] * len(heads)), np.flatnonzero(heads["state"] == EARLY)
    notes = store.need(list(map(origin_key, words[starts[early] + ROW_HEAD + _ORIGIN].tolist())))
    for place, note in zip(early.tolist(), notes, strict=True):
        origins[place] = bytes(note)
    sizes = heads["size"]
    bodies = words[np.arange(sizes.sum()) + (starts + ROW_HEAD - _starts(sizes)).repeat(sizes)]
    owners, theirs = heads["tenant"].tobytes(), schemas.known
    return Rows(owners, sizes.tobytes(), heads.tobytes(), bodies.tobytes(), origins, schemas.current, theirs)


def heads_of(piece: Rows) -> NDArray[Any]:
    """In today's fields. Raises ``ValueError`` or ``LookupError`` for rows that do not hold together."""
    heads, sizes = upgrade_heads(piece.heads, piece.schemas[piece.schema]), np.frombuffer(piece.sizes, np.int32)
    is_early = heads["state"] == EARLY
    if not (
        np.array_equal(heads["tenant"], piece.owners())
        and np.array_equal(heads["size"], sizes)
        and np.array_equal(is_early, [origin is not None for origin in piece.origins])
        and 8 * sizes.sum() == len(piece.bodies)
        and np.all((heads["label"] >= LABEL_WORDS * is_early) & (heads["parts"] >= 0) & (heads["state"] <= DEFAULTED))
        and np.all(heads["label"].astype(np.int64) + heads["parts"] <= sizes)
        and np.isin(heads["schema"], list(piece.schemas)).all()
    ):
        raise ValueError("its rows do not hold together")
    return heads


def put_in(partition: Partition, piece: Rows) -> None:
    """The rows get blocks of their own, which no sweep looks at until the partition is next opened."""
    blocks, tally, numbers = partition.blocks, partition.runner.tally, partition.schemas.adopt(piece.schemas)
    heads, bodies = heads_of(piece), np.frombuffer(piece.bodies, np.int64).copy()
    theirs, starts = heads["schema"].copy(), _starts(heads["size"])
    for number, ours in numbers.items():
        heads["schema"][theirs == number] = ours
    for place in np.flatnonzero(heads["state"] == EARLY).tolist():
        tally["origins"] += 1
        bodies[starts[place] + _ORIGIN] = number = int(tally["origins"])
        partition.store.put(origin_key(number), piece.origins[place])
    blocks.cursor["open"], filled, done = 0, np.empty(len(heads), np.int64), 0
    while done < len(heads):
        blocks.make_room(int(heads["size"][done]))
        done = insert(blocks.rowset, heads.view(np.float64), bodies.view(np.float64), starts, filled, done)
    blocks.cursor["open"], blocks.rowset.due[filled] = 0, NEVER
    blocks.cursor["due"] = blocks.rowset.due.min()


@kernel
def insert(rowset: RowSet, heads: Words, bodies: Words, starts: Ints, filled: Ints, first: int) -> int:
    """Append rows from ``first`` on, and note each one's block in ``filled``. Returns where it ran out of room."""
    rowset = borrow(rowset)
    for i in range(first, len(starts)):
        head = span(heads, i * ROW_HEAD, ROW_HEAD)
        size = fields(head, ROW).size + 0
        if not has_room(rowset, size):
            return i
        place = begin_row(rowset, fields(head, ROW).state + 0, size)
        copy(span(bodies, starts[i], size), rowset.arena, copy(head, rowset.arena, start_of(rowset, place)))
        end_row(rowset, place)
        filled[i] = place // ROWS_PER_BLOCK
    return len(starts)


def _starts(sizes: NDArray[Any]) -> Ints:
    return np.cumsum(sizes, dtype=np.int64) - sizes


def _records(words: Ints, starts: Ints, length: int, record: np.dtype[Any]) -> NDArray[Any]:
    return words[starts[:, None] + np.arange(length)].ravel().view(record)
