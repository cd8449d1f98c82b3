"""The number task, as kernels: answer a question, and learn from its label.

A question's inputs are its advice (see ``advice``), or FEATURE records, or what the tenant's hypothesis class made of
it. An answer's values are the learner's extra fields, if it has any: their count, their values, and their names.
"""

import math

from hedgerow.jit import Words, call, compiled, fields, inner, rows, span
from hedgerow.learners.draws import uniform
from hedgerow.learners.interface import FEATURE
from hedgerow.learners.losses import ZERO_ONE, admits, as_advice, loss_of
from hedgerow.model.accounts import count_round, count_shadow, count_unseen
from hedgerow.model.advice import advice_at, count_advice, keep_advice
from hedgerow.model.context import split_context
from hedgerow.model.health import note_advice, note_label, note_numbers
from hedgerow.model.layout import (
    DRAWN,
    INT,
    LEDGER,
    NUMBER,
    OUTCOME,
    PLAN,
    PLAN_WORDS,
    TICKET,
    TICKET_WORDS,
    Fault,
    column_of,
    copy,
    memo_of,
    open_round,
    profiles_of,
    weight_of,
)


@inner
def spread_all(plan: Words, state: Words, inputs: Words, scratch: Words) -> bool:
    """``spread`` for the usual case, in which every expert gives usable advice. Returns False in any other."""
    shape, ledger = fields(plan, PLAN), fields(state, LEDGER)
    loss, d, usable = shape.loss, ledger.capacity, True
    if len(inputs) != 1 + d or inputs[0] != 0 or shape.has_shadow or shape.advise:
        return False
    for i in range(d):
        scratch[i] = as_advice(loss, inputs[1 + i])
        usable &= admits(loss, inputs[1 + i])
    ledger.columns = d if usable else ledger.columns
    return usable


@compiled(no_cpython_wrapper=True, _nrt=False)
def spread(plan: Words, state: Words, inputs: Words, scratch: Words, by_id: bool) -> bool:
    """Put the advice that has a say at the start of ``scratch``, by column. Returns False if there is none."""
    shape, ledger, profiles = fields(plan, PLAN), fields(state, LEDGER), profiles_of(plan, state)
    loss, advice, end = shape.loss, span(scratch, 0, ledger.capacity), 0
    if shape.advise:
        call(shape.advise, (span(plan, PLAN_WORDS + shape.constants, shape.class_constants), inputs, advice))
        for i in range(len(advice)):
            advice[i] = as_advice(loss, advice[i])
        return True
    for i in range(len(advice)):
        advice[i] = math.nan
    for k in range(count_advice(inputs)):
        column, value = advice_at(inputs, k)
        column = column_of(plan, state, column) if by_id else column
        if column >= 0 and admits(loss, value) and not profiles[column].shadow:
            advice[column], end = as_advice(loss, value), max(end, column + 1)
    ledger.columns = max(ledger.columns, end)
    return end > 0


@inner
def advice_fault(loss: int, inputs: Words) -> int:
    """Why none of this advice has a say."""
    fault = Fault.NO_ADVICE.value
    for k in range(count_advice(inputs)):
        value = advice_at(inputs, k)[1]
        if admits(loss, value):
            return Fault.ONLY_SHADOW.value
        if not math.isnan(value):
            fault = Fault.ADVICE_RANGE.value
    return fault


@inner
def features_of(plan: Words, state: Words, inputs: Words, scratch: Words) -> Words:
    """A question's features or, for a learner that takes it so, the advice in ``scratch`` as features."""
    ledger = fields(state, LEDGER)
    if ledger.by_features:
        return span(inputs, 0, len(inputs))
    room, awake = span(scratch, 3 * ledger.capacity, 2 * ledger.columns), 0
    if fields(plan, PLAN).takes_features:
        features = rows(room, FEATURE)
        for i in range(ledger.columns):
            if not math.isnan(scratch[i]):
                features[awake].column, features[awake].value = i, scratch[i]
                awake += 1
    return span(room, 0, 2 * awake)


@inner
def ask(
    plan: Words, state: Words, inputs: Words, weight: float, ticket: Words, scratch: Words, tenant: int, key: int
) -> float:
    """Write the ticket of a question, and return its length, or minus a fault."""
    shape, ledger, head = fields(plan, PLAN), fields(state, LEDGER), fields(ticket, TICKET)
    advised = not ledger.by_features and not shape.advise
    context = span(inputs, 0, 0)
    if shape.contextual:
        context, inputs = split_context(inputs)
    if ledger.by_features:
        for feature in rows(inputs, FEATURE):
            ledger.columns = max(ledger.columns, feature.column + 1)
    elif spread_all(plan, state, inputs, scratch):
        ledger.all_advised_at = ledger.questions + 1
    elif not spread(plan, state, inputs, scratch, False):
        return -float(advice_fault(shape.loss, inputs))
    elif advised:
        loss = shape.loss
        for k in range(count_advice(inputs)):
            column, value = advice_at(inputs, k)
            if not math.isnan(value):
                note_advice(plan, state, column, admits(loss, value))
    features, nothing = context if shape.contextual else features_of(plan, state, inputs, scratch), span(scratch, 0, 0)
    r = open_round(plan, state, scratch, features, nothing, shape.loss, tenant, key, weight, False)
    note_numbers(state, r.advice)
    head.rounds, head.form, end = ledger.rounds, NUMBER, TICKET_WORDS
    r.memo[:] = 0  # It is stored, and the scratch holds what other tenants left.
    r.extras[:] = math.nan
    surprise = call(shape.observe, (r,)) if shape.observe else 0.0
    head.prediction = head.mean = call(shape.predict, (r,))
    if shape.loss == ZERO_ONE:
        head.form, head.prediction = DRAWN, 1.0 if uniform(r.seed, 0) < head.mean else 0.0
    if not shape.labelled:
        count_round(plan, state, nothing, surprise, surprise, weight)
    if shape.extras:
        ticket[end] = shape.extras
        names = span(plan, PLAN_WORDS + shape.constants + shape.class_constants, shape.extras_text)
        end = copy(names, ticket, copy(r.extras, ticket, end + 1))
    head.answer = end
    end = keep_advice(plan, state, inputs, ticket, end) if advised else copy(inputs, ticket, end)
    head.inputs, head.memo = end - head.answer, len(r.memo) + len(context)
    return float(copy(context, ticket, copy(r.memo, ticket, end)))


@inner
def tell(
    plan: Words, state: Words, ticket: Words, outcome: Words, scratch: Words, tenant: int, key: int, at_once: bool
) -> float:
    """Learn from the label of a ticket. If it comes ``at_once``, predicting again would only repeat ``ask``."""
    shape, ledger, head = fields(plan, PLAN), fields(state, LEDGER), fields(ticket, TICKET)
    inputs, label, weight = span(ticket, head.answer, head.inputs), fields(outcome, OUTCOME).value, weight_of(ticket)
    one_sided = note_label(plan, state, rows(outcome, INT)[1])
    published = loss_of(shape.loss, shape.quantile, head.mean, label)
    ready = at_once or ledger.by_features or (not ledger.renumbered and spread_all(plan, state, inputs, scratch))
    if (ready or spread(plan, state, inputs, scratch, True)) and weight > 0:
        features, asked = features_of(plan, state, inputs, scratch), span(ticket, head.answer + head.inputs, head.memo)
        if head.generation != ledger.generation:  # Another learner wrote that memo.
            asked = memo_of(plan, state, scratch)
            asked[:] = 0
        if shape.contextual:
            features = span(asked, shape.memo, len(asked) - shape.memo)
        r = open_round(plan, state, scratch, features, asked, shape.loss, tenant, key, weight, one_sided)
        undelayed = head.mean if at_once else call(shape.predict, (r,))
        for i in range(len(r.advice)):
            r.losses[i] = math.nan if math.isnan(r.advice[i]) else loss_of(r.loss, r.quantile, r.advice[i], label)
        call(shape.learn, (r, label, undelayed))
        count_round(plan, state, r.losses, published, loss_of(r.loss, r.quantile, undelayed, label), weight)
    else:
        count_unseen(plan, state, published, weight)
    if shape.has_shadow and not ledger.by_features:
        for k in range(count_advice(inputs)):
            id, value = advice_at(inputs, k)
            column = column_of(plan, state, id)
            if column >= 0 and profiles_of(plan, state)[column].shadow and admits(shape.loss, value):
                loss = loss_of(shape.loss, shape.quantile, as_advice(shape.loss, value), label)
                count_shadow(plan, state, column, loss, published, weight)
    if shape.loss == ZERO_ONE and head.prediction != label and weight > 0:
        ledger.mistakes += 1
    return 0.0


@inner
def label_fault(loss: int, label: float) -> int:
    fits = label * (1 - label) == 0 if loss == ZERO_ONE else admits(loss, label)
    return 0 if fits else Fault.LABEL_RANGE.value
