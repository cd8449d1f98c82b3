"""The loops that apply the join's rules.

Kernels allocate nothing and read no store. Where a rule would lack something, the loop stops before it, and says in
the tally what it needs. ``join.runner`` provides that, and calls again.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.head import HEAD_WORDS, head_at, plan_of, state_of
from hedgerow.engine.join import operations as ops
from hedgerow.engine.join import rules, steps, timers, turns
from hedgerow.engine.join.operations import TALLY, TRACE_HEAD, Workspace, borrow_workspace
from hedgerow.engine.storage.rows import (
    BLOCK_HEAD,
    CURSOR,
    EARLY,
    LABEL,
    LABEL_WORDS,
    NEVER,
    PENDING,
    ROW_HEAD,
    ROWS_PER_BLOCK,
    RowSet,
    begin_successor,
    borrow,
    digest_of,
    find,
    has_room,
    home_of,
    is_live,
    is_waiting,
    label_at,
    remove,
    row_at,
    tag_of,
)
from hedgerow.jit import Ints, Words, call, fields, inner, kernel, rows, span, words_at
from hedgerow.jit.prefetch import prefetch
from hedgerow.model.layout import INT, LEDGER, OUTCOME, OUTCOME_WORDS, VALUE, copy, scratch_room, ticket_room
from hedgerow.model.steps import pack_advice, screen_label

STOP = -1  # in place of a status
AHEAD, LINE, FETCHED_WORDS = 2, 8, 1024  # operations, the words of a cache line, and the most words of a state
FAR_AHEAD = 60_000  # ms


@inner
def stop(work: Workspace, needs: int, need: int) -> int:
    fields(work.tally, TALLY).needs, fields(work.tally, TALLY).need = needs, need
    return STOP


@inner
def lacks_room(work: Workspace, rowset: RowSet, head: Any, size: int) -> bool:
    """Whether a rule that handles ``size`` words of inputs and rows might run out of anything. If so, it stops."""
    tally, need = fields(work.tally, TALLY), size + BLOCK_HEAD + ROW_HEAD + LABEL_WORDS + TRACE_HEAD + head.traced
    if head.plan:
        need += ticket_room(plan_of(head), state_of(head), size) + scratch_room(plan_of(head), state_of(head))
    lists_full = tally.endings + 3 > len(work.endings) or tally.touched == len(work.touched)
    lists_full |= tally.points == ops.MOST_POINTS
    if lists_full or need > len(work.scratch) or tally.traced + need > len(work.trace) or not has_room(rowset, need):
        return stop(work, ops.NEEDS_ROOM, need) == STOP
    return False


@inner
def lacks_timers(work: Workspace, head: Any) -> bool:
    """Whether the tenant might set a timer that it has no room for. If so, it stops."""
    if not (head.default or head.hold or head.held):
        return False
    if head.timers and timers.heap_of(head).count + timers.SPARE <= timers.heap_of(head).room:
        return False
    return stop(work, ops.NEEDS_TIMERS, 0) == STOP


@inner
def lacks_ticket(work: Workspace, rowset: RowSet, head: Any, place: int) -> bool:
    """Whether a row that may yet be learned has the ticket of an earlier release. If so, it stops."""
    row = row_at(rowset, place)
    if row.schema == fields(rowset.cursor, CURSOR).schema or row.epoch != head.epoch:
        return False
    return is_waiting(row.state) and row.state != EARLY and stop(work, ops.NEEDS_UPGRADE, place) == STOP


@inner
def rounds_of(head: Any) -> int:
    return fields(state_of(head), LEDGER).rounds if head.plan else 0


@inner
def sample(tally: Any, address: int, rounds: int, time: int) -> None:
    """If the tenant at ``address`` has had another round since it had ``rounds``, its curves may get a point."""
    if tally.sampler and rounds_of(head_at(address)) != rounds:
        tally.points += int(call(tally.sampler, (address, time, tally.point_buffer, tally.points)))


@inner
def run_timers(work: Workspace, rowset: RowSet, head: Any, op: Any) -> int:
    """Act on the tenant's timed deadlines before the operation's clock. Returns DONE, DEFERRED or STOP."""
    tally = fields(work.tally, TALLY)
    while timers.heap_of(head).count and timers.entries_of(head)[0].due < op.clock:
        entry = timers.entries_of(head)[0]
        block, first, due, serial = entry.block, 0, NEVER, 0
        if not turns.has_turn(tally, head):
            return ops.DEFERRED
        if rowset.live[block] and rowset.at[block] < 0:
            return stop(work, ops.NEEDS_BLOCK, block)
        for place in range(block * ROWS_PER_BLOCK, (block + 1) * ROWS_PER_BLOCK):
            if is_live(rowset, place):
                row = row_at(rowset, place)
                if row.tenant == head.code and rules.is_timed(row, head):
                    deadline = rules.deadline_of(rowset, head, place)
                    if timers.is_before(deadline, row.serial, due, serial):
                        first, due, serial = place, deadline, row.serial + 0
        if timers.is_before(entry.due, entry.serial, due, serial):
            timers.postpone_first(head, due, serial)
        if first and due < op.clock and entry.due == due and entry.serial == serial:  # It is still at the top.
            if lacks_ticket(work, rowset, head, first) or lacks_room(work, rowset, head, row_at(rowset, first).size):
                return STOP
            tally.asked, rounds = 0, rounds_of(head)
            rules.on_timer(work, rowset, head, op.head, first)
            sample(tally, op.head, rounds, max(due, head.configured))
        head.journal_time += turns.charge(tally, head)
    return ops.DONE


@inner
def stage_label(work: Workspace, op: Any, data: Words) -> Words:
    """A label as a row holds it."""
    staged = span(work.staging, 0, LABEL_WORDS + (OUTCOME_WORDS if op.columns else len(data)))
    label, outcome = fields(staged, LABEL), steps.outcome_of(staged)
    if op.columns:
        fields(outcome, OUTCOME).kind, fields(outcome, OUTCOME).value = VALUE, data[0] + 0.0
    else:
        copy(data, outcome, 0)
    label.digest, label.revision, label.time, label.origin = digest_of(outcome), op.revision, op.time, 0
    return staged


@inner
def carry_out(work: Workspace, rowset: RowSet, head: Any, op: Any) -> int:
    """A question, a label or an id. Returns its status, or STOP."""
    tally, cursor, data = fields(work.tally, TALLY), fields(rowset.cursor, CURSOR), words_at(op.data, np.int64(op.size))
    place, is_label = find(rowset, op.key[0], op.key[1], head.code), op.kind == ops.TELL
    if lacks_room(work, rowset, head, 2 * len(data) + 2 + (row_at(rowset, place).size if place else 0)):
        return STOP
    if lacks_timers(work, head):
        return STOP
    if is_label:
        data = stage_label(work, op, data)
        op.fault = screen_label(plan_of(head), steps.outcome_of(data))
        if op.fault:
            return ops.REFUSED
    if place:
        if is_label and lacks_ticket(work, rowset, head, place):
            return STOP
        answers_it = row_at(rowset, place).state == (PENDING if is_label else EARLY)
        place = rules.on_deadlines(
            work, rowset, head, place, op.clock, max(op.clock, op.time) if answers_it else op.clock
        )
    if not place and op.kind != ops.REMEMBER and (head.early_labels if is_label else head.pending) >= tally.cap:
        if head.swept < op.clock and (cursor.due < op.clock or cursor.postponed):  # The count may be too high.
            return stop(work, ops.NEEDS_SWEEP, 0)
        return ops.FULL
    if is_label:
        return rules.on_label(work, rowset, head, op, place, data)
    if place and row_at(rowset, place).state != EARLY:
        return rules.on_repeated_question(rowset, op, place)
    if op.kind == ops.PROBE:
        return ops.FRESH
    if op.kind == ops.REMEMBER:
        return rules.on_unlabelled_id(rowset, head, op)
    parts, inputs = span(data, 0, np.int64(op.parts)), span(data, np.int64(op.parts), len(data) - op.parts)
    if op.columns:
        inputs = span(work.staging, 0, pack_advice(rows(words_at(op.columns, len(data)), INT), data, work.staging))
    return rules.on_question(work, rowset, head, op, place, parts, inputs)


@inner
def look_ahead(rowset: RowSet, operations: NDArray[Any], i: int) -> None:
    """Have the processor fetch what the next operations need. With many tenants, little of it is in its cache."""
    later, soon = operations[min(i + 2 * AHEAD, len(operations) - 1)], operations[min(i + AHEAD, len(operations) - 1)]
    prefetch(rowset.slots, home_of(rowset.slots, tag_of(rowset, later.key[0], later.key[1])))
    for word in range(0, HEAD_WORDS if later.head else 0, LINE):
        prefetch(words_at(later.head, HEAD_WORDS), word)
    if soon.head and not head_at(soon.head).touched:
        for word in range(0, min(head_at(soon.head).state_size, FETCHED_WORDS), LINE):
            prefetch(state_of(head_at(soon.head)), word)


@kernel
def join(work: Workspace, rowset: RowSet, operations: NDArray[Any], start: int) -> int:
    """Carry out operations from ``start``. Returns where it stopped."""
    work, rowset = borrow_workspace(work), borrow(rowset)
    tally = fields(work.tally, TALLY)
    tally.asked = 0
    for i in range(start, len(operations)):
        op = operations[i]
        look_ahead(rowset, operations, i)
        if not op.head:
            continue
        head, status = head_at(op.head), ops.DONE
        if tally.touched == len(work.touched):
            stop(work, ops.NEEDS_ROOM, 0)
            return i
        if op.kind == ops.NOTE:
            status = op.status
        elif not turns.has_turn(tally, head):
            status = ops.DEFERRED
        else:
            if head.timers:
                status = run_timers(work, rowset, head, op)
            if status == ops.DONE and op.kind != ops.TICK:
                rounds = rounds_of(head)
                status = ops.REJECTED if op.kind == ops.REJECT else carry_out(work, rowset, head, op)
                sample(tally, op.head, rounds, op.time)
                head.journal_time += turns.charge(tally, head)
        if status == STOP:
            return i
        if status <= ops.SUPERSEDED:
            head.duplicates += status == ops.DUPLICATE
            if op.time <= op.clock < head.time - FAR_AHEAD:  # A clock that was wrong left its mark.
                head.time, head.configured = op.clock, min(head.configured, op.clock)
            steps.touch(work, head, op.time)
        op.status, op.exists = status, head.exists
    return len(operations)


@kernel
def owners(rowset: RowSet, blocks: Ints, until: int, watched: Ints) -> Ints:
    """The tenants with a waiting row that seems overdue, and any of the sorted ``watched`` that have a row."""
    rowset, found, count = borrow(rowset), np.empty(ROWS_PER_BLOCK * len(blocks), INT), 0
    for block in blocks:
        for place in range(block * ROWS_PER_BLOCK, (block + 1) * ROWS_PER_BLOCK):
            if is_live(rowset, place):
                row = row_at(rowset, place)
                if (is_waiting(row.state) and row.deadline < until) or timers.search(watched, row.tenant) >= 0:
                    found[count], count = row.tenant, count + 1
    return found[:count]


@kernel
def sweep(work: Workspace, rowset: RowSet, blocks: Ints, start: int, until: int, codes: Ints, heads: Ints) -> int:
    """Apply the untimed deadlines before ``until``, in ``blocks`` from ``start``. Returns where it stopped.

    ``codes`` are the sorted ``owners``. ``heads`` has their addresses, or 0 for one whose rows must be left alone.
    """
    work, rowset = borrow_workspace(work), borrow(rowset)
    for i in range(start, len(blocks)):
        due = NEVER
        for place in range(blocks[i] * ROWS_PER_BLOCK, (blocks[i] + 1) * ROWS_PER_BLOCK):
            if not is_live(rowset, place):
                continue
            owner, deadline = timers.search(codes, row_at(rowset, place).tenant), row_at(rowset, place).deadline
            if owner >= 0 and not heads[owner]:
                continue
            if owner >= 0:
                head = head_at(heads[owner])
                deadline = rules.deadline_of(rowset, head, place)
                if deadline < until:
                    if lacks_room(work, rowset, head, row_at(rowset, place).size):
                        return i
                    rules.on_deadlines(work, rowset, head, place, until, until)
            elif deadline < until:
                remove(rowset, place)
            if is_live(rowset, place):
                due = min(due, max(deadline, until))
        rowset.due[blocks[i]] = due
    return len(blocks)


@kernel
def peek(rowset: RowSet, operations: NDArray[Any]) -> None:
    """Look ids up. Each operation gets its row's state as ``status``, or -1, its answer, ``time`` and ``target``.

    The target is the row's deadline, and ``fault`` says whether it is of an earlier epoch.
    """
    rowset = borrow(rowset)
    for op in operations:
        head = head_at(op.head)
        place = find(rowset, op.key[0], op.key[1], head.code) if op.head else 0
        op.status = row_at(rowset, place).state if place else -1
        if place:
            steps.point_to_answer(rowset, place, op)
            op.time, op.target = row_at(rowset, place).time, rules.deadline_of(rowset, head, place)
            op.fault = row_at(rowset, place).epoch != head.epoch


@kernel
def replace_ticket(rowset: RowSet, address: int, place: int, ticket: Words) -> None:
    """Give a waiting row its ticket in today's schema."""
    rowset = borrow(rowset)
    place = begin_successor(rowset, place, row_at(rowset, place).state, label_at(rowset, place), ticket)
    row_at(rowset, place).schema = fields(rowset.cursor, CURSOR).schema
    rules.start_waiting(rowset, head_at(address), place)


@kernel
def trace_starts(trace: Words) -> Ints:
    starts, count, at = np.empty(len(trace) // TRACE_HEAD, INT), 0, 0
    while at < len(trace):
        starts[count], count, at = at, count + 1, at + TRACE_HEAD + rows(trace, INT)[at + 1]
    return starts[:count]


@kernel
def trace_rows(trace: Words, starts: Ints) -> Words:
    """These entries as rows of ``Learned.rounds``, one after the other."""
    cells, at = np.empty(len(trace) - 2 * len(starts)), 0
    for start in starts:
        for place in range(start + 2, start + TRACE_HEAD + rows(trace, INT)[start + 1]):
            cells[at], at = trace[place], at + 1
    return cells
