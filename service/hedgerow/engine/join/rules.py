"""The join's rules: every change of state that an id can go through.

             question                  label                        its deadline
  (unknown)  answer: PENDING           keep: EARLY
  EARLY      answer, take the label    revise, repeat or conflict   orphan: (unknown)
  PENDING    repeat or conflict        learn: LABELLED, or HELD     learn the default: DEFAULTED, or else EXPIRED
  HELD       repeat or conflict        revise, repeat or conflict   learn: LABELLED
  LABELLED   repeat or conflict        repeat or conflict           (unknown)
  DEFAULTED  repeat or conflict        orphan                       (unknown)
  EXPIRED    repeat or conflict        orphan                       (unknown)
  SEEN       repeat or conflict        orphan                       (unknown)

A label is HELD if its tenant has a ``label_hold`` or a ``default_label``. SEEN is for ids that take no label: access
batches, control events, and questions to a learner without labels.

Results must not depend on how events are cut into batches, so an event meets every deadline before its clock as
already past. A deadline that teaches the learner is *timed*: a tenant's timed deadlines are acted on in their order,
before each of its events (``join.timers``). The others only count or forget, so their order does not matter, and each
is applied when an event next touches its id, or else by a sweep. The clock never passes the driver's ``now``, before
which all input has been read. A label stamped after its question's deadline is late whatever the clock says.

These functions assume that there is room for what they write, which ``join.kernels`` sees to.
"""

from typing import Any

from hedgerow.engine.head import DEFAULT_AT, plan_of, state_of
from hedgerow.engine.join import steps, timers
from hedgerow.engine.join.operations import (
    ANSWERED,
    APPLIED,
    DUPLICATE,
    KEPT,
    ORPHAN,
    OTHER_LABEL,
    OTHER_QUESTION,
    REFUSED,
    SUPERSEDED,
    TALLY,
    WAITING,
    Workspace,
)
from hedgerow.engine.storage.rows import (
    CURSOR,
    DEFAULTED,
    EARLY,
    EXPIRED,
    HELD,
    LABEL,
    LABEL_WORDS,
    LABELLED,
    LEARNED_WORDS,
    PENDING,
    ROWS_PER_BLOCK,
    SEEN,
    RowSet,
    begin_row,
    begin_successor,
    end_row,
    is_waiting,
    label_at,
    parts_at,
    remove,
    row_at,
    ticket_at,
)
from hedgerow.jit import Words, fields, inner, span, words_at
from hedgerow.model.layout import OUTCOME_WORDS, PLAN, copy, ticket_room
from hedgerow.model.steps import answer_words, screen_label

WHOLE, RECENT = 1_000_000, 100  # ``head.unmatched`` is in parts of WHOLE, over about RECENT labels.


@inner
def is_timed(row: Any, head: Any) -> bool:
    return row.epoch == head.epoch and (row.state == HELD or (row.state == PENDING and head.default != 0))


@inner
def deadline_of(rowset: RowSet, head: Any, place: int) -> int:
    """When a row's state ends, under the tenant's present settings."""
    row = row_at(rowset, place)
    if not is_waiting(row.state):
        return row.deadline
    if row.epoch != head.epoch and row.state != EARLY:  # It only remembers its id, and is never learned.
        return max(row.deadline, row.time + head.timeout)
    if row.state == HELD and not head.default:
        return max(fields(label_at(rowset, place), LABEL).time + head.hold, row.time)
    return (max(row.time, row.target) if row.target else row.time) + head.timeout


@inner
def start_waiting(rowset: RowSet, head: Any, place: int) -> None:
    """Finish a row that waits."""
    row = row_at(rowset, place)
    row.deadline, row.timed = deadline_of(rowset, head, place), is_timed(row, head)
    end_row(rowset, place)
    if row.timed:
        timers.push(head, row.deadline, row.serial, place // ROWS_PER_BLOCK)


@inner
def settle(rowset: RowSet, head: Any, place: int, state: int, label: Words, time: int) -> int:
    """Replace a question's row by one that only remembers the id, and return its place. With no window, end it."""
    if not head.window:
        remove(rowset, place)
        return 0
    ticket = ticket_at(rowset, place)
    if row_at(rowset, place).schema == fields(rowset.cursor, CURSOR).schema:
        ticket = span(ticket, 0, answer_words(ticket))
    place = begin_successor(rowset, place, state, span(label, 0, min(len(label), LEARNED_WORDS)), ticket)
    row_at(rowset, place).deadline, row_at(rowset, place).timed = time + head.window, 0
    end_row(rowset, place)
    return place


@inner
def begin_for(rowset: RowSet, head: Any, op: Any, state: int, room: int) -> int:
    place = begin_row(rowset, state, room)
    row = row_at(rowset, place)
    row.key[0], row.key[1], row.tenant, row.epoch, row.time = op.key[0], op.key[1], head.code, head.epoch, op.time
    row.serial = head.serial
    return place


@inner
def on_question(work: Workspace, rowset: RowSet, head: Any, op: Any, early: int, parts: Words, inputs: Words) -> int:
    """A question whose id is unknown, or has the EARLY row at the place ``early``."""
    plan, nothing = plan_of(head), span(parts, 0, 0)
    place = begin_for(rowset, head, op, PENDING, len(parts) + ticket_room(plan, state_of(head), len(inputs)))
    row = row_at(rowset, place)
    row.target, row.digest, row.parts = op.target, op.digest, len(parts)
    copy(parts, parts_at(rowset, place), 0)
    size = steps.ask(work, head, op, inputs, ticket_at(rowset, place))
    if size < 0:
        op.fault = -size
        return REFUSED
    head.serial += 1
    row.size, row.serial = len(parts) + size, head.serial
    steps.point_to_answer(rowset, place, op)
    start_waiting(rowset, head, place)
    fields(work.tally, TALLY).asked = place
    head.questions += 1
    head.last_question = op.time
    head.silent_since = head.silent_since if head.silent_questions else op.time
    head.silent_questions += 1
    labelled = fields(plan, PLAN).labelled
    if labelled:
        head.pending += 1
    else:
        settle(rowset, head, place, SEEN, nothing, op.time)
    if early:
        label, status, fault = label_at(rowset, early), ORPHAN, 0
        remove(rowset, early)
        head.early_labels -= 1
        head.unmatched = max(0, head.unmatched - WHOLE // RECENT)
        if labelled:
            fault = screen_label(plan, steps.outcome_of(label))
            fault = fault or take_label(work, rowset, head, place, label, op.time)
            status = REFUSED if fault else APPLIED
        head.orphaned += status == ORPHAN
        steps.note_ending(work, head, fields(label, LABEL).origin, status, fault, op.time)
    return ANSWERED


@inner
def on_repeated_question(rowset: RowSet, op: Any, place: int) -> int:
    """A repeat has the advice of the first question, or of one of the records that were merged into it."""
    steps.point_to_answer(rowset, place, op)
    same = row_at(rowset, place).digest == op.digest or not row_at(rowset, place).digest
    for digest in parts_at(rowset, place):
        same |= digest == op.digest
    return DUPLICATE if same else OTHER_QUESTION


@inner
def take_label(work: Workspace, rowset: RowSet, head: Any, place: int, label: Words, time: int) -> int:
    """Learn or hold the first label of a PENDING row. Returns a fault, or 0."""
    asked = row_at(rowset, place).time
    if head.default or (head.hold and fields(label, LABEL).time + head.hold >= time):
        start_waiting(rowset, head, begin_successor(rowset, place, HELD, label, ticket_at(rowset, place)))
        head.held += 1
    else:
        fault = steps.tell(work, rowset, head, place, steps.outcome_of(label))
        if fault:
            return fault
        head.pending -= 1
        settle(rowset, head, place, LABELLED, label, max(time, asked))
    head.labels += 1
    head.delays += max(time - asked, 0)
    head.last_label, head.silent_questions = time, 0
    head.unmatched -= (head.unmatched + RECENT - 1) // RECENT
    return 0


@inner
def on_label(work: Workspace, rowset: RowSet, head: Any, op: Any, place: int, label: Words) -> int:
    if not place:
        head.early_labels += 1
        head.unmatched += (WHOLE - head.unmatched) // RECENT
        return keep_early(work, rowset, head, op, label)
    row = row_at(rowset, place)
    current, late = row.epoch == head.epoch, op.time > deadline_of(rowset, head, place)
    if row.state == PENDING and current and not late:
        op.fault = take_label(work, rowset, head, place, label, op.time)
        return REFUSED if op.fault else KEPT if head.default or head.hold else APPLIED
    if row.state == EARLY or row.state == LABELLED or (row.state == HELD and current):
        first, given = fields(label_at(rowset, place), LABEL), fields(label, LABEL)
        if given.revision > first.revision and row.state == EARLY:
            steps.note_ending(work, head, first.origin, APPLIED, 0, op.time)
            remove(rowset, place)
            return keep_early(work, rowset, head, op, label)
        if given.revision > first.revision and row.state == HELD and not late:
            given.time = first.time  # A revision does not make the wait longer.
            start_waiting(rowset, head, begin_successor(rowset, place, HELD, label, ticket_at(rowset, place)))
            return KEPT
        return DUPLICATE if given.digest == first.digest or given.revision < first.revision else OTHER_LABEL
    head.orphaned += 1
    if is_waiting(row.state) and not current:
        return SUPERSEDED
    head.unmatched += (WHOLE - head.unmatched) // RECENT
    return ORPHAN


@inner
def keep_early(work: Workspace, rowset: RowSet, head: Any, op: Any, label: Words) -> int:
    tally, place = fields(work.tally, TALLY), begin_for(rowset, head, op, EARLY, len(label))
    tally.origins += 1
    fields(label, LABEL).origin = op.answer = tally.origins
    row_at(rowset, place).label = len(label)
    copy(label, label_at(rowset, place), 0)
    start_waiting(rowset, head, place)
    return WAITING


@inner
def on_unlabelled_id(rowset: RowSet, head: Any, op: Any) -> int:
    if head.window:
        place = begin_for(rowset, head, op, SEEN, 0)
        row_at(rowset, place).deadline = op.time + head.window
        end_row(rowset, place)
    return APPLIED


@inner
def on_timer(work: Workspace, rowset: RowSet, head: Any, address: int, place: int) -> None:
    """The deadline of a timed row: learn its held label, or else the default of the tenant at ``address``."""
    time, label = max(deadline_of(rowset, head, place), head.configured), label_at(rowset, place)
    held = row_at(rowset, place).state == HELD
    outcome = span(label, LABEL_WORDS, len(label) - LABEL_WORDS)
    fault = steps.tell(
        work, rowset, head, place, outcome if held else words_at(address + 8 * DEFAULT_AT, OUTCOME_WORDS)
    )
    if fault:
        steps.note_ending(work, head, 0, REFUSED, fault, time)
    head.pending -= 1
    head.held -= held
    head.defaulted += not (held or fault)
    head.expired += fault != 0
    settle(rowset, head, place, EXPIRED if fault else LABELLED if held else DEFAULTED, label, time)
    steps.touch(work, head, time)


@inner
def on_deadlines(work: Workspace, rowset: RowSet, head: Any, place: int, clock: int, waiting_until: int) -> int:
    """Apply a row's deadlines that are not timed. Returns the id's place afterwards, or 0 if it is now unknown."""
    row, deadline = row_at(rowset, place), deadline_of(rowset, head, place)
    if is_waiting(row.state):
        if deadline >= waiting_until or is_timed(row, head):
            return place
        time = max(deadline, head.configured)
        if row.state == EARLY:
            steps.note_ending(work, head, fields(label_at(rowset, place), LABEL).origin, ORPHAN, 0, time)
            head.early_labels -= 1
            head.orphaned += 1
            steps.touch(work, head, time)
            remove(rowset, place)
            return 0
        if row.epoch == head.epoch:  # Otherwise it was counted when its learner was discarded.
            head.pending -= 1
            head.expired += 1
            steps.touch(work, head, time)
        place = settle(rowset, head, place, EXPIRED, span(work.staging, 0, 0), time)
    if place and row_at(rowset, place).deadline < clock:
        remove(rowset, place)
        return 0
    return place
