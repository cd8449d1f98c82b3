"""The join: every change of state that an id can go through.

               question            label                         the clock passes the deadline
  (unknown)    answer: PENDING     keep: EARLY
  PENDING      duplicate           learn: LABELLED               count: EXPIRED
  EARLY        answer, learn:      duplicate, or conflict        orphan: (unknown)
               LABELLED
  LABELLED     duplicate           duplicate, or conflict        (unknown)
  EXPIRED      duplicate           orphan                        (unknown)
  SEEN         duplicate           orphan                        (unknown)

SEEN is for ids that take no label: access batches, control events, and questions to a learner without labels.

Results must not depend on how events are cut into batches. So a deadline takes effect when an event next touches
the id, and the sweep after each batch only does the same for the ids that nothing touched. The clock follows the
events' times, but never passes the driver's ``now``, before which all input has been read. A label stamped after its
question's deadline is late whatever the clock says, and harms no other id.

A reset starts a new epoch and counts the tenant's pending questions as expired. Their rows stay, with the old epoch.

The body of a PENDING row is its ticket. That of an EARLY row is a serial number and the outcome. The others hold a
digest of the label, and the answer.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from hedgerow.engine.rows import (
    CURSOR,
    EARLY,
    EXPIRED,
    LABELLED,
    NEVER,
    PAGE_HEAD,
    PENDING,
    ROW_HEAD,
    ROWS_PER_PAGE,
    SEEN,
    Book,
    begin_row,
    body_at,
    borrow,
    end_row,
    find,
    has_room,
    is_live,
    remove,
    row_at,
    start_of,
)
from hedgerow.engine.work import (
    ANSWERED,
    APPLIED,
    ASK,
    CONFLICT,
    DUPLICATE,
    FRESH,
    FULL,
    HEAD,
    HEAD_WORDS,
    ORPHAN,
    PROBE,
    REFUSED,
    SUPERSEDED,
    TELL,
    WAITING,
    Ops,
)
from hedgerow.jit import Ints, Words, fields, inner, kernel, record, rows, span, words_at
from hedgerow.learners.draws import scramble
from hedgerow.model.layout import INT, NUMBER, PLAN, TICKET, TICKET_WORDS, copy, scratch_room, ticket_room
from hedgerow.model.steps import ask, screen_label, tell

# A row that ended outside the view of its event. ``status`` is ORPHAN, or APPLIED or REFUSED for an early label that
# met its question, or WAITING for a question that expired.
ENDING = record(tenant=int, epoch=int, time=int, serial=int, status=int, fault=int)
TALLY = record(
    endings=int,
    touched=int,
    need=int,  # words of room, or -1 for a sweep
    serial=int,
    cap=int,
    now=int,
    asked=int,  # the row whose question was the last to use the scratch, or 0
)


class Desk(NamedTuple):
    """What the join works with, besides the rows."""

    tally: Words
    endings: NDArray[Any]
    touched: Ints  # the codes of the tenants that have changed
    scratch: Words


@inner
def digest_of(outcome: Words) -> float:
    digest = 0
    for word in rows(outcome, INT):
        digest = scramble(digest, word)
    return float(digest >> 11)


@inner
def note_ending(desk: Desk, book: Book, place: int, status: int, fault: int, time: int) -> None:
    tally, row = fields(desk.tally, TALLY), row_at(book, place)
    ending = desk.endings[tally.endings]
    ending.tenant, ending.epoch, ending.time = row.tenant, row.epoch, time
    ending.status, ending.fault = status, fault
    ending.serial = int(body_at(book, place)[0]) if row.state == EARLY else 0
    tally.endings += 1


@inner
def settle(book: Book, place: int, state: int, deadline: int, window: int, digest: float) -> int:
    """Replace a PENDING row by one that only remembers the id, and return its place. With no window, just end it."""
    old, ticket = row_at(book, place), body_at(book, place)
    remove(book, place)
    if not window:
        return 0
    answer = span(ticket, 0, fields(ticket, TICKET).answer)
    place = begin_row(book, state, 1 + len(answer))
    row, body = row_at(book, place), body_at(book, place)
    row.key[0], row.key[1], row.tenant, row.time = old.key[0], old.key[1], old.tenant, old.time
    row.deadline, row.window, row.epoch, body[0] = deadline + window, 0, old.epoch, digest
    copy(answer, body, 1)
    end_row(book, place)
    return place


@inner
def age(desk: Desk, book: Book, place: int, waiting_until: int) -> int:
    """Apply the deadlines of a row. Returns the id's place afterwards, or 0 if it is now unknown."""
    row = row_at(book, place)
    if row.state == PENDING and row.deadline < waiting_until:
        note_ending(desk, book, place, WAITING, 0, row.deadline)
        place = settle(book, place, EXPIRED, row.deadline, row.window, 0.0)
    elif row.state == EARLY and row.deadline < waiting_until:
        note_ending(desk, book, place, ORPHAN, 0, row.deadline)
        remove(book, place)
        return 0
    if place and row_at(book, place).deadline < fields(book.cursor, CURSOR).clock:
        remove(book, place)
        return 0
    return place


@inner
def fill_row(book: Book, place: int, head: Any, key: Ints, time: int, wait: int) -> None:
    row = row_at(book, place)
    row.key[0], row.key[1], row.tenant, row.epoch = key[0], key[1], head.code, head.epoch
    row.time, row.deadline, row.window = time, time + wait, head.window
    end_row(book, place)


@inner
def learn(desk: Desk, book: Book, head: Any, place: int, outcome: Words, time: int) -> int:
    """Apply a label to a PENDING row. Returns a fault, or 0."""
    row, plan, state = row_at(book, place), words_at(head.plan, head.plan_size), words_at(head.state, head.state_size)
    tally = fields(desk.tally, TALLY)
    fault = tell(plan, state, body_at(book, place), outcome, desk.scratch, head.code, row.key[0], tally.asked == place)
    tally.asked = 0
    if not fault:
        head.pending -= 1
        head.labels += 1
        head.delays += max(time - row.time, 0)
        settle(book, place, LABELLED, max(time, row.time), head.window, digest_of(outcome))
    return fault


@inner
def on_question(desk: Desk, book: Book, head: Any, early: int, key: Ints, time: int, inputs: Words, out: Any) -> int:
    plan, state = words_at(head.plan, head.plan_size), words_at(head.state, head.state_size)
    place = begin_row(book, PENDING, ticket_room(plan, state, len(inputs)))
    size = ask(plan, state, inputs, 1.0, body_at(book, place), desk.scratch, head.code, key[0])
    if size < 0:
        out.fault = -size
        return REFUSED
    row_at(book, place).size, out.answer = size, start_of(book, place) + ROW_HEAD
    fill_row(book, place, head, key, time, head.timeout)
    head.questions += 1
    fields(desk.tally, TALLY).asked = place
    labelled, fault = fields(plan, PLAN).labelled, 0
    if labelled:
        head.pending += 1
    else:
        settle(book, place, SEEN, time, head.window, 0.0)
    if early:
        label = body_at(book, early)
        remove(book, early)
        if labelled:
            fault = learn(desk, book, head, place, span(label, 1, len(label) - 1), time)
        note_ending(desk, book, early, ORPHAN if not labelled else REFUSED if fault else APPLIED, fault, time)
    return ANSWERED


@inner
def on_label(desk: Desk, book: Book, head: Any, place: int, key: Ints, time: int, outcome: Words, out: Any) -> int:
    if not place:
        tally, place = fields(desk.tally, TALLY), begin_row(book, EARLY, 1 + len(outcome))
        tally.serial += 1
        body_at(book, place)[0] = out.answer = tally.serial
        copy(outcome, body_at(book, place), 1)
        fill_row(book, place, head, key, time, head.timeout)
        head.early_labels += 1
        return WAITING
    row, body = row_at(book, place), body_at(book, place)
    if row.state == PENDING and row.epoch == head.epoch:
        out.fault = learn(desk, book, head, place, outcome, time)
        return REFUSED if out.fault else APPLIED
    if row.state == EARLY or row.state == LABELLED:
        first = digest_of(span(body, 1, len(body) - 1)) if row.state == EARLY else body[0]
        return DUPLICATE if first == digest_of(outcome) else CONFLICT
    head.orphaned += 1
    return SUPERSEDED if row.state == PENDING else ORPHAN


@inner
def on_event(
    desk: Desk, book: Book, head: Any, op: int, place: int, key: Ints, time: int, data: Words, out: Any
) -> int:
    if op == TELL:
        return on_label(desk, book, head, place, key, time, data, out)
    if place and row_at(book, place).state != EARLY:
        if len(body_at(book, place)):
            out.answer = start_of(book, place) + ROW_HEAD + (row_at(book, place).state != PENDING)
        return DUPLICATE
    if op == ASK:
        return on_question(desk, book, head, place, key, time, data, out)
    if op == PROBE:
        return FRESH
    if head.window:
        fill_row(book, begin_row(book, SEEN, 0), head, key, time, head.window)
    return APPLIED


@kernel
def join(desk: Desk, book: Book, ops: Ops, start: int, outs: NDArray[Any]) -> int:
    """Carry out ``ops`` from ``start``. Returns where it stopped, which is early if it needs room or a sweep."""
    book, tally, cursor = borrow(book), fields(desk.tally, TALLY), fields(book.cursor, CURSOR)
    desk = Desk(
        span(desk.tally, 0, len(desk.tally)),
        span(desk.endings, 0, len(desk.endings)),
        span(desk.touched, 0, len(desk.touched)),
        span(desk.scratch, 0, len(desk.scratch)),
    )
    tally.asked = 0
    for i in range(start, len(ops.kinds)):
        op, time, key, out = ops.kinds[i], ops.times[i], span(ops.keys, 2 * i, 2), outs[i]
        head = fields(words_at(ops.heads[i], HEAD_WORDS), HEAD)
        data = span(ops.data, ops.starts[i], ops.starts[i + 1] - ops.starts[i])
        plan, state = words_at(head.plan, head.plan_size), words_at(head.state, head.state_size)
        out.fault, out.answer = screen_label(plan, data) if op == TELL else 0, -1
        if out.fault:
            out.status = REFUSED
            continue
        cursor.clock = max(cursor.clock, min(time, tally.now))
        place = find(book, key[0], key[1], head.code)
        tally.need = len(data) + (row_at(book, place).size if place else 0)
        if head.plan:
            tally.need += ticket_room(plan, state, len(data)) + scratch_room(plan, state)
        tally.need += PAGE_HEAD + ROW_HEAD
        lists_full = tally.endings + 2 > len(desk.endings) or tally.touched == len(desk.touched)
        if lists_full or tally.need > len(desk.scratch) or not has_room(book, tally.need):
            return i
        if place:
            answers_it = row_at(book, place).state == (PENDING if op == TELL else EARLY)
            place = age(desk, book, place, max(cursor.clock, time) if answers_it else cursor.clock)
        waiting = head.early_labels if op == TELL else head.pending if op <= PROBE else 0
        if not place and waiting >= tally.cap:
            if tally.endings or cursor.due < cursor.clock:  # The count may be too high, until these are seen to.
                tally.need = -1
                return i
            out.status = FULL
            continue
        out.status = on_event(desk, book, head, op, place, key, time, data, out)
        if out.answer >= 0 and op != TELL:
            answer = fields(span(book.arena, out.answer, 0), TICKET)
            out.prediction, out.mean, out.rounds = answer.prediction, answer.mean, answer.rounds
            out.plain = answer.form == NUMBER and answer.answer == TICKET_WORDS
        if out.status <= SUPERSEDED:
            head.duplicates += out.status == DUPLICATE
            head.time = max(head.time, time)
            if not head.touched:
                head.touched, desk.touched[tally.touched] = 1, head.code
                tally.touched += 1
    return len(ops.kinds)


@kernel
def sweep(desk: Desk, book: Book, pages: Ints, start: int) -> int:
    """Apply the deadlines in ``pages`` from ``start``. Returns where it stopped, which is early if it needs room."""
    book, tally, clock = borrow(book), fields(desk.tally, TALLY), fields(book.cursor, CURSOR).clock
    for i in range(start, len(pages)):
        due = NEVER
        for place in range(pages[i] * ROWS_PER_PAGE, (pages[i] + 1) * ROWS_PER_PAGE):
            if is_live(book, place) and row_at(book, place).deadline < clock:
                tally.need = PAGE_HEAD + ROW_HEAD + row_at(book, place).size
                if tally.endings == len(desk.endings) or not has_room(book, tally.need):
                    return i
                age(desk, book, place, clock)
            if is_live(book, place):
                due = min(due, row_at(book, place).deadline)
        book.due[pages[i]] = due
    return len(pages)


@kernel
def peek(book: Book, key: Ints, tenant: int) -> tuple[int, int, int, int, int]:
    """An id's state, time, deadline and epoch, and where its answer starts in the arena. The state is -1 if unknown."""
    place = find(book, key[0], key[1], tenant)
    if not place:
        return -1, 0, 0, 0, 0
    row = row_at(book, place)
    answer = start_of(book, place) + ROW_HEAD + (row.state != PENDING)
    return int(row.state), row.time, row.deadline, int(row.epoch), answer
