"""A question and its label, for a panel or for quantiles as advice. They stand in for those of ``model.numbers``.

``auto`` is shown the whole forecast. Any other learner only weighs the experts, as in ``model.options``, and the answer
is the weighted mean of their quantiles. Its loss is at most the weighted mean of theirs, so the theorem carries over.
"""

import math

from hedgerow.jit import Words, call, fields, inner, routine, rows, span
from hedgerow.learners.draws import uniform
from hedgerow.learners.forecasts.state import Forecast, average, mean_loss
from hedgerow.learners.interface import Round
from hedgerow.learners.losses import LINEAR, PINBALL, ZERO_ONE, admits, as_advice, loss_of
from hedgerow.model.accounts import count_round, count_shadow, count_unseen
from hedgerow.model.advice import advice_at, count_advice, keep_advice
from hedgerow.model.forecasts.layout import FORECAST, NO_SERIES, NOTE, NOTE_WORDS, SCRATCH, SUMMARY
from hedgerow.model.forecasts.rows import find_row, setup_of, tail_of
from hedgerow.model.health import note_advice, note_label, note_numbers
from hedgerow.model.layout import (
    DRAWN,
    INT,
    LEDGER,
    NUMBER,
    OUTCOME,
    PLAN,
    TICKET,
    TICKET_WORDS,
    column_of,
    copy,
    memo_of,
    open_round,
    profiles_of,
    scratch_room,
    weight_of,
)
from hedgerow.model.numbers import advice_fault, spread


@inner
def spare_of(plan: Words, state: Words, scratch: Words) -> Words:
    return span(scratch, scratch_room(plan, state) - SCRATCH, SCRATCH)


@inner
def open_forecast(plan: Words, state: Words, scratch: Words, noted: Words, table: Words) -> Forecast:
    """``noted`` is a NOTE and its levels. With numbers as advice, the table is the start of the scratch."""
    shape, ledger, note, tail = fields(plan, PLAN), fields(state, LEDGER), fields(noted, NOTE), tail_of(state)
    spare, places = spare_of(plan, state, scratch), rows(span(scratch, 3 * ledger.capacity, ledger.capacity), INT)
    levels, middle, scores_middle = span(noted, NOTE_WORDS, note.levels), note.middle, note.scores_middle != 0
    if not setup_of(plan).quantile_advice:
        levels, middle, scores_middle, table = span(spare, NOTE_WORDS, 1), 0, True, span(scratch, 0, ledger.capacity)
        levels[0] = shape.quantile if shape.loss == PINBALL else 0.5
        for i in range(len(places)):
            places[i] = i
    return Forecast(
        levels,
        middle,
        scores_middle,
        table,
        places,
        span(spare, NOTE_WORDS + 1, len(levels)),
        span(note.hints, 0, len(note.hints)),
        find_row(tail, note.series_row, note.series),
        find_row(tail, note.horizon_row, note.horizon),
        max(fields(tail, SUMMARY).series, 1.0),
        max(fields(tail, SUMMARY).horizons, 1.0),
    )


@inner
def weigh(plan: Words, r: Round, f: Forecast) -> None:
    """Say the mean under the weights of a learner that knows nothing of quantiles."""
    for i in range(len(r.advice)):
        r.advice[i] *= 0.0
    r.memo[:] = 0.0
    call(fields(plan, PLAN).predict, (r,))
    average(r, f)


@routine
def ask(
    plan: Words, state: Words, inputs: Words, table: Words, ticket: Words, scratch: Words, tenant: int, key: int
) -> float:
    """Finish a ticket that has its NOTE and levels. Returns its length, or minus a fault."""
    shape, ledger, head, setup = fields(plan, PLAN), fields(state, LEDGER), fields(ticket, TICKET), setup_of(plan)
    if not spread(plan, state, inputs, scratch, False):
        return -float(advice_fault(shape.loss, inputs))
    noted, nothing, place = span(ticket, TICKET_WORDS, NOTE_WORDS + setup.levels), span(scratch, 0, 0), 0
    f = open_forecast(plan, state, scratch, noted, table)
    for k in range(count_advice(inputs)):
        column, value = advice_at(inputs, k)
        if not math.isnan(value):
            note_advice(plan, state, column, admits(shape.loss, value))
            f.places[column], place = place if setup.quantile_advice else column, place + 1
    loss = shape.loss if setup.answer else LINEAR
    r = open_round(plan, state, scratch, nothing, nothing, loss, tenant, key, 1.0, False)
    if not setup.quantile_advice:
        note_numbers(state, r.advice)
    if setup.answer:
        call(setup.answer, (r, f))
    else:
        weigh(plan, r, f)
    head.rounds, head.form = ledger.rounds, NUMBER
    head.prediction = head.mean = f.said[f.middle]
    if shape.loss == ZERO_ONE:
        head.form, head.prediction = DRAWN, 1.0 if uniform(r.seed, 0) < head.mean else 0.0
    if setup.quantile_advice:
        copy(f.said, ticket, TICKET_WORDS + len(noted))
    head.answer = TICKET_WORDS + len(noted) + setup.levels
    end = keep_advice(plan, state, inputs, ticket, head.answer)
    head.inputs, head.memo = end - head.answer, len(table)
    return float(copy(table, ticket, end))


@routine
def tell(
    plan: Words, state: Words, ticket: Words, outcome: Words, scratch: Words, tenant: int, key: int, _: bool
) -> float:
    shape, ledger, head, setup = fields(plan, PLAN), fields(state, LEDGER), fields(ticket, TICKET), setup_of(plan)
    inputs, label, weight = span(ticket, head.answer, head.inputs), fields(outcome, OUTCOME).value, weight_of(ticket)
    noted, one_sided = (
        span(ticket, TICKET_WORDS, head.answer - TICKET_WORDS),
        note_label(plan, state, rows(outcome, INT)[1]),
    )
    if head.form != FORECAST:  # It was asked before the tenant became a panel.
        noted = spare_of(plan, state, scratch)
        noted[:] = 0.0
        fields(noted, NOTE).series_row = NO_SERIES
    heard = spread(plan, state, inputs, scratch, True)
    f = open_forecast(plan, state, scratch, noted, span(ticket, head.answer + head.inputs, head.memo))
    published, count, place = loss_of(shape.loss, shape.quantile, head.mean, label), len(f.levels), 0
    if setup.quantile_advice:
        copy(span(noted, NOTE_WORDS + count, count), f.said, 0)
        published = mean_loss(PINBALL, f, f.said, 0, label)
    loss, memo = shape.loss if setup.learn else LINEAR, memo_of(plan, state, scratch)
    r = open_round(plan, state, scratch, span(scratch, 0, 0), memo, loss, tenant, key, weight, one_sided)
    r.losses[:] = math.nan
    for k in range(count_advice(inputs)):
        id, value = advice_at(inputs, k)
        column = column_of(plan, state, id)
        if column >= 0 and admits(shape.loss, value):
            lost = loss_of(shape.loss, shape.quantile, as_advice(shape.loss, value), label)
            if setup.quantile_advice:
                f.places[column], lost = place, mean_loss(PINBALL, f, f.table, place * count, label)
            if profiles_of(plan, state)[column].shadow:
                count_shadow(plan, state, column, lost, published, weight)
            else:
                r.losses[column] = lost
        place += not math.isnan(value)
    if not (heard and weight > 0):
        count_unseen(plan, state, published, weight)
        return 0.0
    if setup.learn:
        undelayed = call(setup.learn, (r, f, label))
    else:
        weigh(plan, r, f)
        undelayed = mean_loss(PINBALL, f, f.said, 0, label)
        copy(r.losses, r.advice, 0)
        mixed = call(shape.predict, (r,))
        call(shape.learn, (r, 0.0, mixed))
        undelayed = min(undelayed, mixed)  # This changes it only by rounding.
    count_round(plan, state, r.losses, published, undelayed, weight)
    ledger.mistakes += shape.loss == ZERO_ONE and head.prediction != label
    return 0.0
