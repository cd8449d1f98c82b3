"""A model's two steps, for any task. The engine and the Python API both call these.

``screen_*`` judge an input without the question it belongs to. Nothing changes until an input has passed.
"""

import numpy as np

from hedgerow.jit import Ints, Words, call, fields, inner, kernel, rows, span
from hedgerow.learners.losses import SQUARE
from hedgerow.model.layout import (
    CHOICE,
    CHOSEN_LOSS,
    LEDGER,
    LOSSES,
    NAME,
    NUMBER,
    OUTCOME,
    OUTCOME_WORDS,
    PLAN,
    TICKET,
    VALUE,
    Fault,
)
from hedgerow.model.numbers import advice_fault, label_fault
from hedgerow.model.options import INT, PRICE

WORD = np.dtype(np.float64)


@inner
def screen_question(plan: Words, state: Words, inputs: Words) -> int:
    """Advice is screened here, as it comes in bulk. Other inputs were checked when they were packed."""
    shape = fields(plan, PLAN)
    if shape.task != NUMBER or shape.advise or fields(state, LEDGER).by_features:
        return 0
    return advice_fault(shape.loss, inputs)


@inner
def screen_label(plan: Words, outcome: Words) -> int:
    shape, label = fields(plan, PLAN), fields(outcome, OUTCOME)
    if shape.task == NUMBER:
        return label_fault(shape.loss, label.value) if label.kind == VALUE else Fault.LABEL_KIND.value
    if shape.task != CHOICE:
        if label.kind == VALUE:
            return label_fault(SQUARE, label.value)
        return 0 if label.kind == NAME else Fault.LABEL_KIND.value
    if label.kind != LOSSES and not (label.kind == CHOSEN_LOSS and shape.bandit):
        return Fault.LABEL_KIND.value
    least = label.value
    for price in rows(span(outcome, OUTCOME_WORDS, len(outcome) - OUTCOME_WORDS), PRICE):
        least = min(least, price.loss)
    return Fault.LOSS_NEGATIVE.value if shape.bandit and least < 0 else 0


@inner
def ask(plan: Words, state: Words, inputs: Words, ticket: Words, scratch: Words, tenant: int, key: int) -> int:
    """Answer a question into ``ticket``. Returns the ticket's length, or minus a fault."""
    fault = screen_question(plan, state, inputs)
    if fault:
        return -fault
    return int(call(fields(plan, PLAN).ask, (plan, state, inputs, ticket, scratch, tenant, key)))


@inner
def tell(
    plan: Words,
    state: Words,
    ticket: Words,
    outcome: Words,
    scratch: Words,
    tenant: int,
    key: int,
    at_once: bool = False,
) -> int:
    """Learn from the label of a ticket. Returns a fault, or 0.

    ``at_once`` promises that nothing has touched the state or the scratch since this ticket's ``ask``.
    """
    fault = screen_label(plan, outcome)
    return fault or int(
        call(fields(plan, PLAN).tell, (plan, state, ticket, outcome, scratch, tenant, key, bool(at_once)))
    )


@kernel
def ask_packed(plan: Words, state: Words, inputs: bytes, ticket: Words, scratch: Words, tenant: int, key: bytes) -> int:
    return ask(plan, state, rows(inputs, WORD), ticket, scratch, tenant, rows(key, INT)[0])


@kernel
def tell_packed(plan: Words, state: Words, ticket: Words, label: bytes, scratch: Words, tenant: int, key: bytes) -> int:
    return tell(plan, state, ticket, rows(label, WORD), scratch, tenant, rows(key, INT)[0])


@kernel
def screen_table(plan: Words, table: Words, labels: Words) -> tuple[int, int]:
    """The first row that ``run`` could not take, and its fault."""
    loss = fields(plan, PLAN).loss
    for row in range(len(labels)):
        fault = advice_fault(loss, span(table, row * table.shape[1], table.shape[1])) or label_fault(loss, labels[row])
        if fault:
            return row, fault
    return 0, 0


@kernel
def run(
    plan: Words,
    state: Words,
    table: Words,
    columns: Ints,
    labels: Words,
    keys: Ints,
    tickets: Words,
    scratch: Words,
    tenant: int,
    predictions: Words,
) -> None:
    """Ask and tell the rows of a screened table. A label waits a round for each further row of ``tickets``."""
    lag, room = len(tickets) - 1, tickets.shape[1]
    advice, outcome = np.full(fields(state, LEDGER).capacity, np.nan), np.zeros(OUTCOME_WORDS)
    fields(outcome, OUTCOME).kind = VALUE
    plan, state, scratch = span(plan, 0, len(plan)), span(state, 0, len(state)), span(scratch, 0, len(scratch))
    for now in range(len(labels) + lag):
        if now < len(labels):
            for i in range(len(columns)):
                advice[columns[i]] = table[now, i]
            ticket = span(tickets, now % len(tickets) * room, room)
            ask(plan, state, span(advice, 0, len(advice)), ticket, scratch, tenant, keys[now])
            predictions[now] = fields(ticket, TICKET).prediction
        due = now - lag
        if due >= 0 and fields(plan, PLAN).labelled:
            fields(outcome, OUTCOME).value = labels[due]
            ticket = span(tickets, due % len(tickets) * room, room)
            tell(plan, state, ticket, span(outcome, 0, OUTCOME_WORDS), scratch, tenant, keys[due], lag == 0)
