"""Rows in pages, and the index that finds them: the kernels.

Every id that the join knows has one live row. Rows are appended to pages of about 8 KB and never rewritten: a change
of state appends a new row and clears the old one's bit in ``live``. So a batch stores a few pages and a few masks,
not a record for each event. A page is deleted when its last row dies.

Pages live in the store, and are copied into the arena when needed. The index stays in memory, at 8 bytes a slot:
32 bits of the key, then the row's place (page * 64 + row). It is an open-addressing table, rebuilt on start.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Ints, Words, fields, inner, kernel, record, span, words
from hedgerow.learners.draws import scramble

ROWS_PER_PAGE = 64
PAGE_WORDS = 1024
NEVER = 2**62
ABSENT, WANTED = -1, -2  # in Book.at
MASK_CHANGED, ROWS_CHANGED = 1, 2  # in Book.changed
PENDING, EARLY, LABELLED, EXPIRED, SEEN = range(5)  # The states of a row; see engine.join.

PAGE = record(count=np.int32, used=np.int32, starts=(np.uint16, ROWS_PER_PAGE))
ROW = record(
    key=(int, 2),
    tenant=int,
    time=int,
    deadline=int,  # The row's state ends once the clock has passed this.
    window=int,  # how long to remember the id if it expires
    epoch=np.int32,
    state=np.int32,
    size=int,  # words that follow
)
CURSOR = record(
    clock=int,
    due=int,  # No deadline is earlier.
    used=int,  # words of the arena
    free=int,  # entries of Book.free
    rows=int,
    salt=int,  # Senders cannot know it, so they cannot choose ids that crowd one part of the index.
    open=(int, 2),  # the pages being filled with waiting and with settled rows, or 0
)
PAGE_HEAD, ROW_HEAD = words(PAGE), words(ROW)
PLACE = 2**32 - 1


class Book(NamedTuple):
    """Page 0 is never used, so 0 is the place of no row and the value of an empty slot."""

    cursor: Words
    arena: Words
    slots: Ints
    live: Ints  # by page: a bit for each row
    due: Ints  # by page: no live row's deadline is earlier
    at: Ints  # by page: where it starts in the arena
    changed: NDArray[np.uint8]
    free: Ints  # a stack of unused page numbers


@inner
def borrow(book: Book) -> Book:
    """The same book, to pass around without reference counting."""
    return Book(
        span(book.cursor, 0, len(book.cursor)),
        span(book.arena, 0, len(book.arena)),
        span(book.slots, 0, len(book.slots)),
        span(book.live, 0, len(book.live)),
        span(book.due, 0, len(book.due)),
        span(book.at, 0, len(book.at)),
        span(book.changed, 0, len(book.changed)),
        span(book.free, 0, len(book.free)),
    )


@inner
def start_of(book: Book, place: int) -> int:
    """Where a row starts in the arena."""
    at = book.at[place // ROWS_PER_PAGE]
    return at + fields(span(book.arena, at, PAGE_HEAD), PAGE).starts[place % ROWS_PER_PAGE]


@inner
def row_at(book: Book, place: int) -> Any:
    return fields(span(book.arena, start_of(book, place), ROW_HEAD), ROW)


@inner
def body_at(book: Book, place: int) -> Words:
    return span(book.arena, start_of(book, place) + ROW_HEAD, row_at(book, place).size)


@inner
def tag_of(book: Book, high: int, low: int) -> int:
    """The upper half of a slot."""
    return scramble(high ^ fields(book.cursor, CURSOR).salt, low) & ~PLACE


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
def find(book: Book, high: int, low: int, tenant: int) -> int:
    """The place of a key's row, or 0. ``want_pages`` has seen to it that every candidate is in the arena."""
    tag = tag_of(book, high, low)
    at = home_of(book.slots, tag)
    while book.slots[at]:
        if book.slots[at] & ~PLACE == tag:
            place = book.slots[at] & PLACE
            row = row_at(book, place)
            if row.key[0] == high and row.key[1] == low and row.tenant == tenant:
                return place
        at = (at + 1) & (len(book.slots) - 1)
    return 0


@kernel
def want_pages(book: Book, keys: Ints) -> Ints:
    """The pages outside the arena that may hold these keys."""
    book, wanted = borrow(book), [0][:0]
    for i in range(0, len(keys), 2):
        tag = tag_of(book, keys[i], keys[i + 1])
        at = home_of(book.slots, tag)
        while book.slots[at]:
            page = (book.slots[at] & PLACE) // ROWS_PER_PAGE
            if book.slots[at] & ~PLACE == tag and book.at[page] == ABSENT:
                book.at[page] = WANTED
                wanted.append(page)
            at = (at + 1) & (len(book.slots) - 1)
    return np.array(wanted)


@inner
def has_room(book: Book, size: int) -> bool:
    """Whether three more rows of up to ``size`` words are sure to fit."""
    cursor = fields(book.cursor, CURSOR)
    in_arena = cursor.used + 3 * (PAGE_WORDS + size) <= len(book.arena)
    return in_arena and cursor.free >= 3 and 4 * (cursor.rows + 3) < 3 * len(book.slots)


@inner
def begin_row(book: Book, state: int, room: int) -> int:
    """A place with room for a body of ``room`` words. It is not taken until ``end_row``."""
    cursor, lane = fields(book.cursor, CURSOR), 0 if state <= EARLY else 1
    number = cursor.open[lane]
    page = fields(span(book.arena, max(book.at[number], 0), PAGE_HEAD), PAGE)
    if not number or page.count == ROWS_PER_PAGE or page.used + ROW_HEAD + room > PAGE_WORDS:
        cursor.free -= 1
        number = cursor.open[lane] = book.free[cursor.free]
        book.at[number], book.changed[number] = cursor.used, MASK_CHANGED
        span(book.arena, cursor.used, PAGE_HEAD)[:] = 0
        page = fields(span(book.arena, cursor.used, PAGE_HEAD), PAGE)
        page.used = PAGE_HEAD
        cursor.used += max(PAGE_WORDS, PAGE_HEAD + ROW_HEAD + room)
    page.starts[page.count] = page.used
    place = number * ROWS_PER_PAGE + page.count
    row = row_at(book, place)
    row.state, row.size = state, room
    return place


@inner
def end_row(book: Book, place: int) -> None:
    """Take the place of a row whose fields, size included, are now filled in."""
    number = place // ROWS_PER_PAGE
    page = fields(span(book.arena, book.at[number], PAGE_HEAD), PAGE)
    page.count += 1
    page.used += ROW_HEAD + row_at(book, place).size
    book.live[number] |= 1 << place % ROWS_PER_PAGE
    book.changed[number] = ROWS_CHANGED
    enter(book, place)


@inner
def enter(book: Book, place: int) -> None:
    cursor, row, number = fields(book.cursor, CURSOR), row_at(book, place), place // ROWS_PER_PAGE
    insert(book.slots, tag_of(book, row.key[0], row.key[1]) | place)
    book.due[number] = min(book.due[number], row.deadline)
    cursor.due, cursor.rows = min(cursor.due, row.deadline), cursor.rows + 1


@inner
def remove(book: Book, place: int) -> None:
    """End a row. Its words stay readable until the batch ends."""
    row, slots, last, number = row_at(book, place), book.slots, len(book.slots) - 1, place // ROWS_PER_PAGE
    book.live[number] &= ~(1 << place % ROWS_PER_PAGE)
    book.changed[number] = max(book.changed[number], MASK_CHANGED)
    fields(book.cursor, CURSOR).rows -= 1
    hole = home_of(slots, tag_of(book, row.key[0], row.key[1]))
    while slots[hole] & PLACE != place:
        hole = (hole + 1) & last
    at = (hole + 1) & last
    while slots[at]:  # Move back each later slot that the hole would cut off from its home.
        if (at - home_of(slots, slots[at])) & last >= (at - hole) & last:
            slots[hole], hole = slots[at], at
        at = (at + 1) & last
    slots[hole] = 0


@inner
def is_live(book: Book, place: int) -> bool:
    return book.live[place // ROWS_PER_PAGE] >> place % ROWS_PER_PAGE & 1 == 1


@kernel
def enter_pages(book: Book, pages: Ints) -> None:
    """Index the live rows of stored pages."""
    book = borrow(book)
    for page in pages:
        for place in range(page * ROWS_PER_PAGE, (page + 1) * ROWS_PER_PAGE):
            if is_live(book, place):
                enter(book, place)


@kernel
def erase(book: Book, pages: Ints, tenant: int) -> Ints:
    """Blank a tenant's rows, dead ones too. Returns the serial numbers of its early labels."""
    book, serials = borrow(book), [0][:0]
    for page in pages:
        count = fields(span(book.arena, book.at[page], PAGE_HEAD), PAGE).count
        for place in range(page * ROWS_PER_PAGE, page * ROWS_PER_PAGE + count):
            row = row_at(book, place)
            if row.tenant == tenant:
                if is_live(book, place):
                    if row.state == EARLY:
                        serials.append(int(body_at(book, place)[0]))
                    remove(book, place)
                span(book.arena, start_of(book, place), ROW_HEAD + row.size)[:] = 0
                book.changed[page] = ROWS_CHANGED
    return np.array(serials)
