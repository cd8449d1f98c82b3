"""The kernels through which ``Predictor`` calls the steps. Python passes bytes far quicker than it builds arrays."""

import math
import struct

import numpy as np

from hedgerow.events.base import LARGEST
from hedgerow.jit import Ints, Words, fields, inner, kernel, lean, record, rows, span, words
from hedgerow.learners.interface import pack
from hedgerow.learners.losses import admits
from hedgerow.model.layout import (
    INT,
    OUTCOME,
    OUTCOME_WORDS,
    PLAN,
    TICKET,
    VALUE,
    WORD,
    Fault,
    scratch_room,
    ticket_room,
)
from hedgerow.model.numbers import label_fault
from hedgerow.model.steps import ask, pack_advice, screen_label, tell

CALL = record(key=(int, 2), weight=float, experts=int)  # what stands before a question's inputs
CALL_WORDS, KEY_WORDS = words(CALL), 2
pack_call, pack_number = struct.Struct("=16sdq").pack, struct.Struct("=16sqd").pack  # a CALL; a key and an OUTCOME
BUFFER = record(room=int, plan=int, tenant=int)  # at the end of a buffer: two lengths, and the tenant's code
BUFFER_WORDS = words(BUFFER)


def buffer_room(plan: Words, state: Words, inputs: int) -> int:
    """The ``room`` of a buffer for questions of up to this many words."""
    return max(scratch_room(plan, state), ticket_room(plan, state, inputs) + inputs)


def new_buffer(plan: Words, room: int, tenant: int) -> Words:
    """Room for a ticket, as much scratch, and the plan, in one array: each argument of a kernel costs Python time."""
    return np.concatenate([np.zeros(2 * room), plan, pack(BUFFER, room=room, plan=len(plan), tenant=tenant)])


@inner
def _open(buffer: Words) -> tuple[Words, Words, Words, int]:
    sizes = fields(span(buffer, len(buffer) - BUFFER_WORDS, BUFFER_WORDS), BUFFER)
    room = sizes.room
    return span(buffer, 0, room), span(buffer, room, room), span(buffer, 2 * room, sizes.plan), sizes.tenant


@lean
def ask_packed(buffer: Words, state: Words, question: bytes) -> int:
    """``question`` is a CALL and then the inputs or, if ``experts`` is not 0, so many columns and their advice.

    The ticket is written to the start of ``buffer``.
    """
    (ticket, scratch, plan, tenant), given = _open(buffer), rows(question, WORD)
    head, inputs = fields(given, CALL), span(given, CALL_WORDS, len(given) - CALL_WORDS)
    if head.experts:
        out = span(ticket, len(ticket) - 2 * head.experts - 2, 2 * head.experts + 2)
        inputs = span(out, 0, pack_advice(rows(inputs, INT), span(inputs, head.experts, head.experts), out))
    return ask(plan, state, inputs, head.weight, ticket, scratch, tenant, head.key[0])


@lean
def tell_packed(buffer: Words, state: Words, ticket: Words, label: bytes) -> int:
    """``label`` is the id's key and then the outcome."""
    (_, scratch, plan, tenant), given = _open(buffer), rows(label, WORD)
    outcome = span(given, KEY_WORDS, len(given) - KEY_WORDS)
    return tell(plan, state, ticket, outcome, scratch, tenant, rows(label, INT)[0])


@kernel
def label_fault_packed(plan: Words, label: bytes) -> int:
    return screen_label(plan, rows(label, WORD))


@kernel
def screen_table(plan: Words, table: Words, heard: Ints, labels: Words, weights: Words) -> tuple[int, int]:
    """The first row that ``run_table`` could not take, and its fault. ``heard`` lists the experts not in shadow."""
    loss = fields(plan, PLAN).loss
    for row in range(len(labels)):
        fault = Fault.NO_ADVICE.value if len(heard) == table.shape[1] else Fault.ONLY_SHADOW.value
        for i in heard:
            if admits(loss, table[row, i]):
                fault = 0
                break
            if not math.isnan(table[row, i]):
                fault = Fault.ADVICE_RANGE.value
        if len(weights) and not 0 <= weights[row] <= LARGEST:
            fault = Fault.WEIGHT_RANGE.value
        fault = fault or label_fault(loss, labels[row])
        if fault:
            return row, fault
    return 0, 0


@kernel
def run_table(
    plan: Words,
    state: Words,
    table: Words,
    columns: Ints,
    labels: Words,
    weights: Words,
    keys: Ints,
    tickets: Words,
    scratch: Words,
    tenant: int,
    predictions: Words,
) -> None:
    """Ask and tell the rows of a screened table. A label waits a round for each further row of ``tickets``."""
    lag, room, d = len(tickets) - 1, tickets.shape[1], len(columns)
    packed, outcome = np.empty(2 * d + 2), np.zeros(OUTCOME_WORDS)
    fields(outcome, OUTCOME).kind = VALUE
    plan, state, scratch = span(plan, 0, len(plan)), span(state, 0, len(state)), span(scratch, 0, len(scratch))
    for now in range(len(labels) + lag):
        if now < len(labels):
            size = pack_advice(span(columns, 0, d), span(table, now * d, d), span(packed, 0, len(packed)))
            ticket, weight = span(tickets, now % len(tickets) * room, room), weights[now] if len(weights) else 1.0
            ask(plan, state, span(packed, 0, size), weight, ticket, scratch, tenant, keys[now])
            predictions[now] = fields(ticket, TICKET).prediction
        due = now - lag
        if due >= 0 and fields(plan, PLAN).labelled:
            fields(outcome, OUTCOME).value = labels[due] + 0.0
            ticket = span(tickets, due % len(tickets) * room, room)
            tell(plan, state, ticket, span(outcome, 0, OUTCOME_WORDS), scratch, tenant, keys[due], lag == 0)
