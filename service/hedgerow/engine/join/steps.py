"""What the join's rules call on: the learner's two steps with their journal and trace, and notes for Python."""

from typing import Any

from hedgerow.engine.head import plan_of, state_of
from hedgerow.engine.join.operations import FAILED, TALLY, TRACE_HEAD, Workspace
from hedgerow.engine.storage import journal
from hedgerow.engine.storage.rows import CURSOR, LABEL_WORDS, RowSet, row_at, ticket_at, ticket_start
from hedgerow.jit import Words, call, fields, inner, rows, span
from hedgerow.model import steps
from hedgerow.model.layout import INT, LEDGER, TICKET
from hedgerow.model.scoring import ORDER, OWN, TIME


@inner
def ask(work: Workspace, head: Any, op: Any, inputs: Words, ticket: Words) -> int:
    """Write a question's ticket. Returns its length, or minus a fault."""
    try:
        size = steps.ask(plan_of(head), state_of(head), inputs, op.weight, ticket, work.scratch, head.code, op.key[0])
    except Exception:
        size = -FAILED
    if size >= 0:
        journal.note_question(work.journal, head, op.key[0], op.weight, inputs)
    elif size == -FAILED:
        note_failure(work, head)
    return size


@inner
def tell(work: Workspace, rowset: RowSet, head: Any, place: int, outcome: Words) -> int:
    """Learn the outcome of a row's question. Returns a fault, or 0."""
    tally, ticket, key = fields(work.tally, TALLY), ticket_at(rowset, place), row_at(rowset, place).key[0]
    at_once, tally.asked = tally.asked == place, 0
    loss_before = fields(state_of(head), LEDGER).loss
    try:
        fault = steps.tell(plan_of(head), state_of(head), ticket, outcome, work.scratch, head.code, key, at_once)
    except Exception:
        fault = FAILED
    if not fault:
        journal.note_label(work.journal, head, key, row_at(rowset, place).serial + 0, ticket, outcome)
        if head.scorer:
            trace(work, head, row_at(rowset, place), ticket, outcome, loss_before)
    elif fault == FAILED:
        note_failure(work, head)
    return fault


@inner
def trace(work: Workspace, head: Any, row: Any, ticket: Words, outcome: Words, loss_before: float) -> None:
    """Add an entry: the tenant's code, the number of its experts, and the round as ``model.scoring`` lays it out."""
    tally, state = fields(work.tally, TALLY), state_of(head)
    entry = span(work.trace, tally.traced, TRACE_HEAD + head.traced)
    rows(entry, INT)[0], rows(entry, INT)[1], scores = head.code, head.traced, span(entry, 2, len(entry) - 2)
    scores[ORDER], scores[TIME] = tally.traced_rounds, row.target if row.target else row.time
    scores[OWN] = fields(state, LEDGER).loss - loss_before
    call(head.scorer, (plan_of(head), state, ticket, outcome, work.scratch, scores))
    tally.traced += len(entry)
    tally.traced_rounds += 1


@inner
def note_failure(work: Workspace, head: Any) -> None:
    """A learner that raised may have changed its state in a way that no journal repeats."""
    head.whole = 1
    if head.exists:
        touch(work, head, head.time)


@inner
def touch(work: Workspace, head: Any, time: int) -> None:
    head.time, head.exists = max(head.time, time) if head.exists else time, 1
    if not head.touched:
        tally = fields(work.tally, TALLY)
        head.touched, work.touched[tally.touched] = 1, head.address
        tally.touched += 1


@inner
def note_ending(work: Workspace, head: Any, origin: int, status: int, fault: int, time: int) -> None:
    tally = fields(work.tally, TALLY)
    ending = work.endings[tally.endings]
    ending.tenant, ending.time, ending.origin, ending.status, ending.fault = head.code, time, origin, status, fault
    tally.endings += 1


@inner
def point_to_answer(rowset: RowSet, place: int, op: Any) -> None:
    row, ticket = row_at(rowset, place), ticket_at(rowset, place)
    op.answer, op.answer_size, op.schema = ticket_start(rowset, place), len(ticket), row.schema
    if len(ticket) and row.schema == fields(rowset.cursor, CURSOR).schema:
        op.prediction, op.rounds = fields(ticket, TICKET).prediction, fields(ticket, TICKET).rounds
        op.plain = steps.is_plain(ticket)


@inner
def outcome_of(label: Words) -> Words:
    return span(label, LABEL_WORDS, len(label) - LABEL_WORDS)
