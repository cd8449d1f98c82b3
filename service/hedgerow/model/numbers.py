"""The number task, as kernels: answer a question, and learn from its label.

A question's inputs are its advice by column (NaN for a sleeper), or FEATURE records, or what the tenant's hypothesis
class made of it.
"""

import math

from hedgerow.jit import Words, call, fields, inner, kernel, rows, span
from hedgerow.learners.draws import uniform
from hedgerow.learners.interface import FEATURE
from hedgerow.learners.losses import ZERO_ONE, admits, as_advice, loss_of
from hedgerow.model.accounts import book
from hedgerow.model.layout import (
    DRAWN,
    LEDGER,
    NUMBER,
    OUTCOME,
    PLAN,
    PLAN_WORDS,
    TICKET,
    TICKET_WORDS,
    Fault,
    copy,
    open_round,
)


@inner
def read_inputs(plan: Words, state: Words, inputs: Words, scratch: Words) -> Words:
    """Put the advice at the start of ``scratch``, and return the features."""
    shape, ledger = fields(plan, PLAN), fields(state, LEDGER)
    if ledger.by_features:
        return span(inputs, 0, len(inputs))
    advice = span(scratch, 0, ledger.columns)
    if shape.advise:
        constants = span(plan, PLAN_WORDS + shape.constants, shape.class_constants)
        call(shape.advise, (constants, inputs, advice))
    else:
        for i in range(len(advice)):
            advice[i] = inputs[i] if i < len(inputs) else math.nan
    for i in range(len(advice)):
        advice[i] = as_advice(shape.loss, advice[i])
    room, awake = span(scratch, 3 * ledger.capacity, 2 * len(advice)), 0
    if shape.takes_features:
        features = rows(room, FEATURE)
        for i in range(len(advice)):
            if not math.isnan(advice[i]):
                features[awake].column, features[awake].value = i, advice[i]
                awake += 1
    return span(room, 0, 2 * awake)


@inner
def ask(plan: Words, state: Words, inputs: Words, ticket: Words, scratch: Words, tenant: int, key: int) -> float:
    """Write the ticket of a question, and return its length."""
    shape, ledger, head = fields(plan, PLAN), fields(state, LEDGER), fields(ticket, TICKET)
    if ledger.by_features:
        for feature in rows(inputs, FEATURE):
            ledger.columns = max(ledger.columns, feature.column + 1)
    elif not shape.advise:
        ledger.columns = max(ledger.columns, len(inputs))
    features = read_inputs(plan, state, inputs, scratch)
    r = open_round(plan, state, scratch, features, span(scratch, 0, 0), shape.loss, tenant, key)
    head.rounds, head.form, end = ledger.rounds, NUMBER, TICKET_WORDS
    r.memo[:] = 0  # It is stored, and the scratch holds what other tenants left.
    r.extras[:] = math.nan
    surprise = call(shape.observe, (r,)) if shape.observe else 0.0
    head.prediction = head.mean = call(shape.predict, (r,))
    if shape.loss == ZERO_ONE:
        head.form, head.prediction = DRAWN, 1.0 if uniform(r.seed, 0) < head.mean else 0.0
    if not shape.labelled:
        book(plan, state, span(scratch, 0, 0), surprise, surprise)
    head.answer = end = copy(r.extras, ticket, end)
    head.inputs, head.memo = len(inputs), len(r.memo)
    return float(copy(r.memo, ticket, copy(inputs, ticket, end)))


@inner
def tell(
    plan: Words, state: Words, ticket: Words, outcome: Words, scratch: Words, tenant: int, key: int, at_once: bool
) -> float:
    """Learn from the label of a ticket. If it comes ``at_once``, predicting again would only repeat ``ask``."""
    shape, head, label = fields(plan, PLAN), fields(ticket, TICKET), fields(outcome, OUTCOME).value
    features = span(scratch, 0, 0)
    if shape.takes_features or not at_once:
        features = read_inputs(plan, state, span(ticket, head.answer, head.inputs), scratch)
    asked = span(ticket, head.answer + head.inputs, head.memo)
    r = open_round(plan, state, scratch, features, asked, shape.loss, tenant, key)
    undelayed = head.mean if at_once else call(shape.predict, (r,))
    for i in range(len(r.advice)):
        r.losses[i] = math.nan if math.isnan(r.advice[i]) else loss_of(r.loss, r.quantile, r.advice[i], label)
    call(shape.learn, (r, label, undelayed))
    published = loss_of(r.loss, r.quantile, head.mean, label)
    book(plan, state, r.losses, published, loss_of(r.loss, r.quantile, undelayed, label))
    if shape.loss == ZERO_ONE and head.prediction != label:
        fields(state, LEDGER).mistakes += 1
    return 0.0


@kernel
def advice_fault(loss: int, advice: Words) -> int:
    fault = Fault.NO_ADVICE.value
    for value in advice:
        if not math.isnan(value):
            if not admits(loss, value):
                return Fault.ADVICE_RANGE.value
            fault = 0
    return fault


@inner
def label_fault(loss: int, label: float) -> int:
    fits = label * (1 - label) == 0 if loss == ZERO_ONE else admits(loss, label)
    return 0 if fits else Fault.LABEL_RANGE.value
