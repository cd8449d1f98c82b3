"""Rows in blocks, and the index that finds them: the kernels.

Every id that the join knows has one live row. Rows are appended to blocks of about 8 KB and never rewritten: a change
of state appends a new row and clears the old one's bit in ``live``. So a batch stores a few blocks and a few masks,
not a record for each event. A block is deleted when its last row dies.

Blocks live in the store, and are copied into the arena when needed. The index stays in memory, at 8 bytes a slot:
32 bits of the key, then the row's place (block * 64 + row). It is an open-addressing table, rebuilt on start.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Ints, Words, fields, inner, kernel, record, rows, span, words
from hedgerow.learners.draws import scramble
from hedgerow.model.layout import INT, copy

ROWS_PER_BLOCK = 64
BLOCK_WORDS = 1024
NEVER = 2**62
ABSENT, WANTED = -1, -2  # in RowSet.at
MASK_CHANGED, ROWS_CHANGED = 1, 2  # in RowSet.changed
PENDING, EARLY, LABELLED, EXPIRED, SEEN, HELD, DEFAULTED = range(7)  # The states of a row; see ``join.rules``.

# ``schema`` is the number of the stored description of its rows' fields; see ``storage.schemas``.
BLOCK = record(count=np.int16, schema=np.int16, used=np.int32, starts=(np.uint16, ROWS_PER_BLOCK))

# After these fields a row has a body: its label, then its parts, then its ticket. Each may be empty.
ROW = record(
    key=(int, 2),
    tenant=int,
    time=int,
    target=int,  # the question's target_time, or 0
    deadline=int,  # when its state ends, under the settings that the tenant had when the row was written
    serial=np.uint32,
    digest=np.uint32,  # of the question's advice, or 0 if that is unknown
    epoch=np.int32,
    size=np.int32,  # words of the body
    label=np.int32,  # words of the label: a LABEL, and then the outcome until that is learned
    parts=np.int32,  # words of the parts: the digest of each record that was merged into the question
    schema=np.int32,  # that of the ticket
    state=np.uint16,
    timed=np.uint16,  # whether its deadline had an action when the row was written
)
# ``origin`` is the number of the note on where an early label came from. A learned label keeps the first two fields.
LABEL = record(digest=float, revision=int, time=int, origin=int)
LABEL_WORDS, LEARNED_WORDS = words(LABEL), 2
CURSOR = record(
    due=int,  # No block is due earlier.
    postponed=int,  # whether ``due`` leaves out rows that a sweep had to pass over
    used=int,  # words of the arena
    free=int,  # entries of RowSet.free
    rows=int,
    schema=int,  # this release's
    salt=int,  # Senders cannot know it, so they cannot choose ids that crowd one part of the index.
    open=(int, 2),  # the blocks being filled with waiting and with settled rows, or 0
)
BLOCK_HEAD, ROW_HEAD = words(BLOCK), words(ROW)
PLACE = 2**32 - 1


class RowSet(NamedTuple):
    """Block 0 is never used, so 0 is the place of no row and the value of an empty slot."""

    cursor: Words
    arena: Words
    slots: Ints
    live: Ints  # by block: a bit for each row
    due: Ints  # by block: no live row's deadline is earlier
    at: Ints  # by block: where it starts in the arena
    changed: NDArray[np.uint8]
    free: Ints  # a stack of unused block numbers


@inner
def borrow(rowset: RowSet) -> RowSet:
    """The same rowset, to pass around without reference counting."""
    return RowSet(
        span(rowset.cursor, 0, len(rowset.cursor)),
        span(rowset.arena, 0, len(rowset.arena)),
        span(rowset.slots, 0, len(rowset.slots)),
        span(rowset.live, 0, len(rowset.live)),
        span(rowset.due, 0, len(rowset.due)),
        span(rowset.at, 0, len(rowset.at)),
        span(rowset.changed, 0, len(rowset.changed)),
        span(rowset.free, 0, len(rowset.free)),
    )


@inner
def start_of(rowset: RowSet, place: int) -> int:
    """Where a row starts in the arena."""
    at = rowset.at[place // ROWS_PER_BLOCK]
    return at + fields(span(rowset.arena, at, BLOCK_HEAD), BLOCK).starts[place % ROWS_PER_BLOCK]


@inner
def row_at(rowset: RowSet, place: int) -> Any:
    return fields(span(rowset.arena, start_of(rowset, place), ROW_HEAD), ROW)


@inner
def label_at(rowset: RowSet, place: int) -> Words:
    return span(rowset.arena, start_of(rowset, place) + ROW_HEAD, row_at(rowset, place).label)


@inner
def parts_at(rowset: RowSet, place: int) -> Words:
    row = row_at(rowset, place)
    return span(rowset.arena, start_of(rowset, place) + ROW_HEAD + row.label, row.parts)


@inner
def ticket_start(rowset: RowSet, place: int) -> int:
    row = row_at(rowset, place)
    return start_of(rowset, place) + ROW_HEAD + row.label + row.parts


@inner
def ticket_at(rowset: RowSet, place: int) -> Words:
    row = row_at(rowset, place)
    return span(rowset.arena, ticket_start(rowset, place), row.size - row.label - row.parts)


@kernel
def stored_ticket(rowset: RowSet, place: int) -> tuple[int, int, int, int]:
    """For Python: the schema of a row's ticket, where that starts in the arena, its words, and the whole row's."""
    row = row_at(rowset, place)
    return row.schema, ticket_start(rowset, place), len(ticket_at(rowset, place)), BLOCK_HEAD + ROW_HEAD + row.size


@inner
def is_waiting(state: int) -> bool:
    return state <= EARLY or state == HELD


@inner
def digest_of(outcome: Words) -> float:
    digest = 0
    for word in rows(outcome, INT):
        digest = scramble(digest, word)
    return float(digest >> 11)


@inner
def tag_of(rowset: RowSet, high: int, low: int) -> int:
    """The upper half of a slot."""
    return scramble(high ^ fields(rowset.cursor, CURSOR).salt, low) & ~PLACE


@inner
def home_of(slots: Ints, slot: int) -> int:
    return (slot >> 32) & (len(slots) - 1)


@inner
def insert(slots: Ints, slot: int) -> None:
    at = home_of(slots, slot)
    while slots[at]:
        at = (at + 1) & (len(slots) - 1)
    slots[at] = slot


@kernel
def rehash(old: Ints, new: Ints) -> None:
    for slot in old:
        if slot:
            insert(new, slot)


@inner
def find(rowset: RowSet, high: int, low: int, tenant: int) -> int:
    """The place of a key's row, or 0. ``want_blocks`` has seen to it that every candidate is in the arena."""
    tag = tag_of(rowset, high, low)
    at = home_of(rowset.slots, tag)
    while rowset.slots[at]:
        if rowset.slots[at] & ~PLACE == tag:
            place = rowset.slots[at] & PLACE
            row = row_at(rowset, place)
            if row.key[0] == high and row.key[1] == low and row.tenant == tenant:
                return place
        at = (at + 1) & (len(rowset.slots) - 1)
    return 0


@kernel
def want_blocks(rowset: RowSet, operations: NDArray[Any]) -> Ints:
    """The blocks outside the arena that may hold the keys of these operations."""
    rowset, wanted = borrow(rowset), [0][:0]
    for op in operations:
        tag = tag_of(rowset, op.key[0], op.key[1])
        at = home_of(rowset.slots, tag)
        while rowset.slots[at]:
            block = (rowset.slots[at] & PLACE) // ROWS_PER_BLOCK
            if rowset.slots[at] & ~PLACE == tag and rowset.at[block] == ABSENT:
                rowset.at[block] = WANTED
                wanted.append(block)
            at = (at + 1) & (len(rowset.slots) - 1)
    return np.array(wanted)


@inner
def has_room(rowset: RowSet, size: int) -> bool:
    """Whether three more rows of up to ``size`` words are sure to fit."""
    cursor = fields(rowset.cursor, CURSOR)
    in_arena = cursor.used + 3 * (BLOCK_WORDS + size) <= len(rowset.arena)
    return in_arena and cursor.free >= 3 and 4 * (cursor.rows + 3) < 3 * len(rowset.slots)


@inner
def begin_row(rowset: RowSet, state: int, room: int) -> int:
    """A place with room for a body of ``room`` words. It is not taken until ``end_row``."""
    cursor, kind = fields(rowset.cursor, CURSOR), 0 if is_waiting(state) else 1
    number = cursor.open[kind]
    block = fields(span(rowset.arena, max(rowset.at[number], 0), BLOCK_HEAD), BLOCK)
    if not number or block.count == ROWS_PER_BLOCK or block.used + ROW_HEAD + room > BLOCK_WORDS:
        cursor.free -= 1
        number = cursor.open[kind] = rowset.free[cursor.free]
        rowset.at[number], rowset.changed[number] = cursor.used, MASK_CHANGED
        span(rowset.arena, cursor.used, BLOCK_HEAD)[:] = 0
        block = fields(span(rowset.arena, cursor.used, BLOCK_HEAD), BLOCK)
        block.used, block.schema = BLOCK_HEAD, cursor.schema
        cursor.used += max(BLOCK_WORDS, BLOCK_HEAD + ROW_HEAD + room)
    block.starts[block.count] = block.used
    place = number * ROWS_PER_BLOCK + block.count
    span(rowset.arena, start_of(rowset, place), ROW_HEAD)[:] = 0
    row = row_at(rowset, place)
    row.state, row.size, row.schema = state, room, cursor.schema
    return place


@inner
def begin_successor(rowset: RowSet, place: int, state: int, label: Words, ticket: Words) -> int:
    """End a row, and begin one with the same fields and parts, but this state, label and ticket."""
    parts, old = parts_at(rowset, place), start_of(rowset, place)
    remove(rowset, place)
    size = len(label) + len(parts) + len(ticket)
    place = begin_row(rowset, state, size)
    at = copy(span(rowset.arena, old, ROW_HEAD), rowset.arena, start_of(rowset, place))
    copy(ticket, rowset.arena, copy(parts, rowset.arena, copy(label, rowset.arena, at)))
    row = row_at(rowset, place)
    row.state, row.size, row.label = state, size, len(label)
    return place


@inner
def end_row(rowset: RowSet, place: int) -> None:
    """Take the place of a row whose fields, size included, are now filled in."""
    number = place // ROWS_PER_BLOCK
    block = fields(span(rowset.arena, rowset.at[number], BLOCK_HEAD), BLOCK)
    block.count += 1
    block.used += ROW_HEAD + row_at(rowset, place).size
    rowset.live[number] |= 1 << place % ROWS_PER_BLOCK
    rowset.changed[number] = ROWS_CHANGED
    enter(rowset, place)


@inner
def enter(rowset: RowSet, place: int) -> None:
    cursor, row, number = fields(rowset.cursor, CURSOR), row_at(rowset, place), place // ROWS_PER_BLOCK
    insert(rowset.slots, tag_of(rowset, row.key[0], row.key[1]) | place)
    rowset.due[number] = min(rowset.due[number], row.deadline)
    cursor.due, cursor.rows = min(cursor.due, row.deadline), cursor.rows + 1


@inner
def remove(rowset: RowSet, place: int) -> None:
    """End a row. Its words stay readable until the batch ends."""
    row, slots, last, number = row_at(rowset, place), rowset.slots, len(rowset.slots) - 1, place // ROWS_PER_BLOCK
    rowset.live[number] &= ~(1 << place % ROWS_PER_BLOCK)
    rowset.changed[number] = max(rowset.changed[number], MASK_CHANGED)
    fields(rowset.cursor, CURSOR).rows -= 1
    hole = home_of(slots, tag_of(rowset, row.key[0], row.key[1]))
    while slots[hole] & PLACE != place:
        hole = (hole + 1) & last
    at = (hole + 1) & last
    while slots[at]:  # Move back each later slot that the hole would cut off from its home.
        if (at - home_of(slots, slots[at])) & last >= (at - hole) & last:
            slots[hole], hole = slots[at], at
        at = (at + 1) & last
    slots[hole] = 0


@inner
def is_live(rowset: RowSet, place: int) -> bool:
    return rowset.live[place // ROWS_PER_BLOCK] >> place % ROWS_PER_BLOCK & 1 == 1


@kernel
def enter_blocks(rowset: RowSet, blocks: Ints) -> None:
    """Index the live rows of stored blocks."""
    rowset = borrow(rowset)
    for block in blocks:
        for place in range(block * ROWS_PER_BLOCK, (block + 1) * ROWS_PER_BLOCK):
            if is_live(rowset, place):
                enter(rowset, place)


@kernel
def erase(rowset: RowSet, blocks: Ints, tenants: Ints) -> Ints:
    """Blank the rows of the sorted ``tenants``, dead ones too. Returns the origins of their early labels."""
    rowset, origins = borrow(rowset), [0][:0]
    for block in blocks:
        count = fields(span(rowset.arena, rowset.at[block], BLOCK_HEAD), BLOCK).count
        for place in range(block * ROWS_PER_BLOCK, block * ROWS_PER_BLOCK + count):
            row = row_at(rowset, place)
            if tenants[min(np.searchsorted(tenants, row.tenant), len(tenants) - 1)] == row.tenant:
                if is_live(rowset, place):
                    if row.state == EARLY:
                        origins.append(fields(label_at(rowset, place), LABEL).origin)
                    remove(rowset, place)
                span(rowset.arena, start_of(rowset, place), ROW_HEAD + row.size)[:] = 0
                rowset.changed[block] = ROWS_CHANGED
    return np.array(origins)
