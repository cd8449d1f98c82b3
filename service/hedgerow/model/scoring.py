"""A round that was just learned, as a row of numbers from which a backtest compares the learner with its baselines.

A *scorer* is a kernel that fills such a row. It is called right after ``tell``, whose scratch it may read. The plain
mean gives each expert that has a say the same weight. Under the zero-one loss it is their majority vote, and for
rankings and choices it is an expert picked at random.
"""

import math
from functools import lru_cache

import numba

from hedgerow.jit import Words, compiled, entry_point, fields, inner, rows, span
from hedgerow.learners.forecasts.state import mean_loss
from hedgerow.learners.losses import PINBALL, ZERO_ONE, admits, as_advice, loss_of
from hedgerow.model.advice import advice_at, count_advice, read_advice
from hedgerow.model.chosen import action_taken
from hedgerow.model.forecasts.rounds import open_forecast
from hedgerow.model.layout import (
    CHOSEN_LOSS,
    CLASSES,
    INT,
    OUTCOME,
    PLAN,
    TICKET,
    TICKET_WORDS,
    column_of,
    profiles_of,
    weight_of,
)
from hedgerow.model.options import OptionScores, mix_loss, read_option_scores
from hedgerow.model.plan import Plan

# The places in a row. The engine fills the first two: the round's number among all that it has traced, and the time
# that the question was about, or else when it was asked. From VALUES on there is a place for each expert. OWN, MEAN
# and those hold NaN for whoever has no value, and otherwise what FORM says. OWN starts as the rise in the total loss.
ORDER, TIME, FORM, OWN, MEAN, LABEL, WEIGHT, PREDICTION, VALUES = range(9)

ADVICE = 0  # OWN and MEAN are losses, and the experts' values are their advice.
LOSSES = 1  # All are losses.
SIGNED_LOSSES = 2  # The same, with a minus sign where the likeliest class was the wrong one.
RATIOS = 3  # LABEL is a logged action's loss. Each value is the chance of that action, over its propensity.
UNKNOWN = 4  # The loss is that of an action with no propensity, so nothing can be compared.

scorer = compiled(no_cpython_wrapper=True, _nrt=False)


@inner
def begin(ticket: Words, outcome: Words, row: Words, form: int) -> None:
    row[FORM], row[LABEL], row[PREDICTION] = form, fields(outcome, OUTCOME).value, fields(ticket, TICKET).mean
    row[WEIGHT], row[MEAN] = weight_of(ticket), math.nan
    row[OWN] /= row[WEIGHT]
    for place in range(VALUES, len(row)):
        row[place] = math.nan


@scorer
def score_number(plan: Words, state: Words, ticket: Words, outcome: Words, scratch: Words, row: Words) -> None:
    shape, head, values = fields(plan, PLAN), fields(ticket, TICKET), span(row, VALUES, len(row) - VALUES)
    begin(ticket, outcome, row, LOSSES if shape.advise else ADVICE)
    row[OWN] = loss_of(shape.loss, shape.quantile, head.prediction, row[LABEL])
    if shape.advise:  # Hypotheses are not in the ticket, and ``tell`` has left their advice in the scratch.
        for i in range(len(values)):
            values[i] = scratch[i]
    else:
        read_advice(plan, state, ticket, values)
    total, awake = 0.0, 0
    for i in range(len(values)):
        if not math.isnan(values[i]):
            total, awake = total + as_advice(shape.loss, values[i]), awake + 1
            if shape.advise:
                values[i] = loss_of(shape.loss, shape.quantile, values[i], row[LABEL])
    if awake:
        vote = 0.5 * (2 * total >= awake) + 0.5 * (2 * total > awake)
        row[MEAN] = loss_of(shape.loss, shape.quantile, vote if shape.loss == ZERO_ONE else total / awake, row[LABEL])


@scorer
def score_quantiles(plan: Words, state: Words, ticket: Words, outcome: Words, scratch: Words, row: Words) -> None:
    head = fields(ticket, TICKET)
    begin(ticket, outcome, row, LOSSES)
    inputs, noted = span(ticket, head.answer, head.inputs), span(ticket, TICKET_WORDS, head.answer - TICKET_WORDS)
    f = open_forecast(plan, state, scratch, noted, span(ticket, head.answer + head.inputs, head.memo))
    f.said[:] = 0.0
    start = awake = 0
    for k in range(count_advice(inputs)):
        id, median = advice_at(inputs, k)
        column = column_of(plan, state, id)
        if column >= 0 and admits(PINBALL, median) and not profiles_of(plan, state)[column].shadow:
            row[VALUES + column], awake = mean_loss(PINBALL, f, f.table, start, row[LABEL]), awake + 1
            for level in range(len(f.levels)):
                f.said[level] += f.table[start + level]
        start += 0 if math.isnan(median) else len(f.levels)
    for level in range(len(f.levels)):
        f.said[level] /= awake
    row[MEAN] = mean_loss(PINBALL, f, f.said, 0, row[LABEL]) if awake else math.nan


@inner
def share_equally(scored: OptionScores, values: Words, row: Words) -> None:
    """Put the advisers' values in the row with their mean, and leave equal weights in ``scored.weights``."""
    total, awake = 0.0, 0
    for i in range(len(values)):
        if scored.columns[i] >= 0:
            row[VALUES + scored.columns[i]], total, awake = values[i], total + values[i], awake + 1
    for i in range(len(values)):
        scored.weights[i] = 1 / awake if scored.columns[i] >= 0 else 0.0
    row[MEAN] = total / awake if awake else math.nan


@inner
def likeliest(scored: OptionScores) -> int:
    """The option with the highest chance under ``scored.weights``. Of equal ones, the first."""
    best, most, chance, scores = -1, 0.0, 0.0, scored.scores
    for k in range(len(scores)):
        chance += scored.weights[scores[k].adviser] * scores[k].value
        if k + 1 == len(scores) or scores[k + 1].option != scores[k].option:
            if chance > most:
                best, most = scores[k].option, chance
            chance = 0.0
    return best


@inner
def score_classes(loss: int, scored: OptionScores, chosen: int, code: int, row: Words) -> None:
    truth = -1
    for option in range(len(scored.options)):
        truth = option if scored.options[option] == code else truth
    wrong = likeliest(scored) != truth
    if loss == ZERO_ONE:
        row[OWN], row[MEAN] = chosen != truth, wrong
        return
    row[FORM], row[OWN] = SIGNED_LOSSES, math.copysign(row[OWN], -1.0 if chosen != truth else 1.0)
    row[MEAN] = math.copysign(mix_loss(loss, scored, scored.weights, truth), -1.0 if wrong else 1.0)
    scored.shown[:] = 0.0  # each adviser's highest score so far
    for score in scored.scores:
        if score.value > scored.shown[score.adviser] and scored.columns[score.adviser] >= 0:
            scored.shown[score.adviser], place = score.value, VALUES + scored.columns[score.adviser]
            row[place] = math.copysign(row[place], 1.0 if score.option == truth else -1.0)


@scorer
def score_options(plan: Words, state: Words, ticket: Words, outcome: Words, scratch: Words, row: Words) -> None:
    shape, head = fields(plan, PLAN), fields(ticket, TICKET)
    scored = read_option_scores(plan, state, span(ticket, head.answer, head.inputs), scratch)
    begin(ticket, outcome, row, LOSSES)
    if fields(outcome, OUTCOME).kind != CHOSEN_LOSS:
        share_equally(scored, scored.losses, row)
        if shape.task == CLASSES and not math.isnan(row[MEAN]):
            score_classes(shape.loss, scored, int(head.prediction), rows(outcome, INT)[1], row)
        return
    chances = span(ticket, TICKET_WORDS + len(scored.heading), len(scored.options))
    action, propensity, logged = action_taken(scored, chances, int(head.prediction), outcome)
    row[FORM], row[OWN] = RATIOS if logged else UNKNOWN, chances[action] / propensity
    scored.hits[:] = 0.0
    for score in scored.scores:
        if score.option == action:
            scored.hits[score.adviser] = score.value / propensity
    share_equally(scored, scored.hits, row)


@lru_cache(maxsize=256)
def scorer_for(plan: Plan) -> int:
    """The address of the plan's scorer, which is compiled if need be."""
    kernel = score_quantiles if plan.quantile_advice else score_number if plan.task == "number" else score_options
    return entry_point(kernel, *[numba.float64[::1]] * 6)
