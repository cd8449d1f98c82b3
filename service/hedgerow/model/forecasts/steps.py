"""The kernels of a tenant that has a panel or quantiles. They find the rows, and add quantiles and their coverage."""

from hedgerow.jit import Words, call, fields, inner, span
from hedgerow.learners.forecasts import intervals
from hedgerow.model.forecasts.layout import FORECAST, MARK, NO_SERIES, NOTE, NOTE_WORDS, PLACE, PLACE_WORDS, SUMMARY
from hedgerow.model.forecasts.rows import claim_row, find_row, levels_of, setup_of, tail_of
from hedgerow.model.layout import LEDGER, OUTCOME, TICKET, TICKET_WORDS, copy, weight_of


@inner
def disagreement(state: Words, scratch: Words, prediction: float) -> float:
    """The mean distance from the prediction of the advice that had any weight, just after the learner has answered."""
    ledger, total, count = fields(state, LEDGER), 0.0, 0
    for i in range(ledger.columns):
        if scratch[ledger.capacity + i] > 0:
            total, count = total + abs(scratch[i] - prediction), count + 1
    return total / max(count, 1)


@inner
def ask(
    plan: Words, state: Words, inputs: Words, weight: float, ticket: Words, scratch: Words, tenant: int, key: int
) -> float:
    """Write the ticket of a question, and return its length, or minus a fault."""
    setup, levels, tail, head = setup_of(plan), levels_of(plan), tail_of(state), fields(ticket, TICKET)
    noted = span(ticket, TICKET_WORDS, NOTE_WORDS + 2 * len(levels))
    note, summary, table = fields(noted, NOTE), fields(tail, SUMMARY), span(inputs, 0, 0)
    noted[:] = 0.0
    note.series_row, note.levels, note.middle = NO_SERIES, setup.levels, setup.middle
    note.scores_middle = setup.scores_middle
    if inputs[0] == MARK:
        place = fields(span(inputs, 1, PLACE_WORDS), PLACE)
        note.series_row, note.series = place.series_row, place.series
        note.horizon_row, note.horizon = place.horizon_row, place.horizon
        table, start = span(inputs, 1 + PLACE_WORDS, place.table), 1 + PLACE_WORDS + place.table
        inputs = span(inputs, start, len(inputs) - start)
        summary.series += claim_row(tail, note.series_row, note.series)
        summary.horizons += claim_row(tail, note.horizon_row, note.horizon)
    copy(levels, noted, NOTE_WORDS)
    if setup.answer or setup.quantile_advice:
        size = call(setup.ask, (plan, state, inputs, table, ticket, scratch, tenant, key))
    else:  # The number task writes its ticket after the note, and its head is then moved to the front.
        rest = span(ticket, TICKET_WORDS + len(noted), len(ticket) - TICKET_WORDS - len(noted))
        size = call(setup.ask, (plan, state, inputs, weight, rest, scratch, tenant, key))
        if size >= 0:
            copy(span(rest, 0, TICKET_WORDS), ticket, 0)
            size = float(len(noted) + TICKET_WORDS + copy(span(rest, TICKET_WORDS, int(size) - TICKET_WORDS), rest, 0))
            head.answer += len(noted)
    if size < 0:
        return size
    note.form, head.form = head.form, FORECAST
    if len(levels) and not setup.quantile_advice:
        asked, apart = span(note.asked, 0, len(note.asked)), disagreement(state, scratch, head.mean)
        series, horizon = find_row(tail, note.series_row, note.series), find_row(tail, note.horizon_row, note.horizon)
        intervals.note(tail, series, horizon, asked, head.mean, apart)
        intervals.answer(tail, asked, head.mean, levels, span(noted, NOTE_WORDS + len(levels), len(levels)))
    return size


@inner
def tell(
    plan: Words, state: Words, ticket: Words, outcome: Words, scratch: Words, tenant: int, key: int, at_once: bool
) -> float:
    """Learn from the label of a ticket. Returns a fault, or 0."""
    setup, levels, tail, head = setup_of(plan), levels_of(plan), tail_of(state), fields(ticket, TICKET)
    fault = call(setup.tell, (plan, state, ticket, outcome, scratch, tenant, key, at_once))
    noted, weight = span(ticket, TICKET_WORDS, head.answer - TICKET_WORDS), weight_of(ticket)
    note, summary, label = fields(noted, NOTE), fields(tail, SUMMARY), fields(outcome, OUTCOME).value
    if fault or head.form != FORECAST or not (len(levels) and note.levels and weight > 0):
        return fault
    quantiles, same = span(noted, NOTE_WORDS + note.levels, note.levels), note.levels == len(levels)
    for k in range(len(levels) if same else 0):
        same &= noted[NOTE_WORDS + k] == levels[k]
    if same:
        summary.judged += weight
        for k in range(len(levels)):
            summary.covered[k] += weight * (label <= quantiles[k])
    if not setup.quantile_advice:
        asked, error = span(note.asked, 0, len(note.asked)), label - head.mean
        series, horizon = find_row(tail, note.series_row, note.series), find_row(tail, note.horizon_row, note.horizon)
        if same and summary.errors >= intervals.WARM:
            intervals.calibrate(tail, levels, quantiles, label)
        intervals.learn_pooled(tail, asked, error, max(summary.series, 1.0))
        intervals.learn_scales(tail, series, horizon, asked, head.mean, error)
    return 0.0
