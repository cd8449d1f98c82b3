"""The classes, ranking and choice tasks, as kernels.

In all three, each expert scores the question's options: a chance for each class or action, or 1 / rank for each item.
The learner only weighs the experts. It is then shown the experts' losses as its advice, under the linear loss. The
loss of a mix is at most the mix of the losses, so its theorem carries over.

inputs   HEADING | the options' names as JSON | a code for each option | an ADVISER for each expert | SCORE records
         | the context, if any
answer   HEADING | the names | a chance or score for each option
memo     each adviser's weight

An *adviser* is an expert that answered this question. Only scores above 0 are kept, by option and then by adviser.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Ints, Words, borrowed, call, fields, inner, record, rows, span, words
from hedgerow.learners.draws import choose, uniform
from hedgerow.learners.interface import Round
from hedgerow.learners.losses import LEAST_CHANCE, LINEAR, LOG, SQUARE, ZERO_ONE
from hedgerow.model.accounts import count_round, count_shadow, count_unseen
from hedgerow.model.health import has_majority, note_advice, note_chance, note_class, note_label, note_match
from hedgerow.model.layout import (
    CHOICE,
    CLASSES,
    INT,
    LEDGER,
    LOSSES,
    OPTION_ROWS,
    OUTCOME,
    OUTCOME_WORDS,
    PLAN,
    RANKING,
    TICKET,
    TICKET_WORDS,
    Fault,
    column_of,
    copy,
    memo_of,
    open_round,
    profiles_of,
    scratch_room,
    weight_of,
)

HEADING = record(advisers=int, options=int, text=int, scores=int)  # how many of each; the text is counted in words
ADVISER = record(expert=np.int32, usable=np.int32, code=int)  # The expert is a column or, in a ticket, an id.
SCORE = record(option=np.int32, adviser=np.int32, value=float)
NAMED_LOSS = record(code=int, loss=float)
HEADING_WORDS, ADVISER_WORDS, SCORE_WORDS = words(HEADING), words(ADVISER), words(SCORE)


@borrowed
class OptionScores(NamedTuple):
    """A question's options, and how its advisers scored them."""

    heading: Words  # HEADING and the names
    options: Ints  # their codes
    advisers: NDArray[Any]
    scores: NDArray[Any]
    context: Words
    # Scratch, with a place for each adviser.
    columns: Ints  # -1 if it has no say
    weights: Words
    losses: Words
    hits: Words  # its score for the true class, or for the chosen action
    shown: Words  # what the learner sees in place of its loss


@inner
def read_option_scores(plan: Words, state: Words, inputs: Words, scratch: Words) -> OptionScores:
    head = fields(inputs, HEADING)
    n, codes = head.advisers, HEADING_WORDS + head.text
    advisers, at = codes + head.options, scratch_room(plan, state) - OPTION_ROWS * n
    end = advisers + n * ADVISER_WORDS + head.scores * SCORE_WORDS
    return OptionScores(
        span(inputs, 0, codes),
        rows(span(inputs, codes, head.options), INT),
        rows(span(inputs, advisers, n * ADVISER_WORDS), ADVISER),
        rows(span(inputs, advisers + n * ADVISER_WORDS, head.scores * SCORE_WORDS), SCORE),
        span(inputs, end, len(inputs) - end if fields(plan, PLAN).contextual else 0),
        rows(span(scratch, at, n), INT),
        span(scratch, at + n, n),
        span(scratch, at + 2 * n, n),
        span(scratch, at + 3 * n, n),
        span(scratch, at + 4 * n, n),
    )


@inner
def find_columns(plan: Words, state: Words, scored: OptionScores, by_id: bool) -> bool:
    """Fill ``scored.columns``, and let the learner meet them. Returns False if no adviser has a say."""
    ledger, profiles, end = fields(state, LEDGER), profiles_of(plan, state), 0
    for i in range(len(scored.advisers)):
        adviser = scored.advisers[i]
        column = column_of(plan, state, adviser.expert) if by_id else adviser.expert
        scored.columns[i] = column if column >= 0 and adviser.usable and not profiles[column].shadow else -1
        end = max(end, scored.columns[i] + 1)
    ledger.columns = max(ledger.columns, end)
    return end > 0


@inner
def show(r: Round, scored: OptionScores, values: Words) -> None:
    """Make the advisers' values the learner's advice."""
    r.advice[:] = math.nan
    for i in range(len(values)):
        if scored.columns[i] >= 0:
            r.advice[scored.columns[i]] = values[i]


@inner
def weigh(plan: Words, r: Round, scored: OptionScores) -> None:
    scored.shown[:] = 0.0
    show(r, scored, scored.shown)
    call(fields(plan, PLAN).predict, (r,))
    for i in range(len(scored.weights)):
        scored.weights[i] = r.weights[scored.columns[i]] if scored.columns[i] >= 0 else 0.0


@inner
def ask(
    plan: Words, state: Words, inputs: Words, weight: float, ticket: Words, scratch: Words, tenant: int, key: int
) -> float:
    """Write the ticket of a question, and return its length, or minus a fault."""
    shape, ledger, head = fields(plan, PLAN), fields(state, LEDGER), fields(ticket, TICKET)
    scored, nothing = read_option_scores(plan, state, inputs, scratch), span(scratch, 0, 0)
    if not find_columns(plan, state, scored, False):
        return -float(Fault.ONLY_SHADOW.value)
    r = open_round(plan, state, scratch, scored.context, nothing, LINEAR, tenant, key, weight, False)
    weigh(plan, r, scored)
    draw = uniform(r.seed, 0)
    ranker = choose(scored.weights, draw)
    chances = span(ticket, copy(scored.heading, ticket, TICKET_WORDS), len(scored.options))
    chances[:] = 0.0
    for score in scored.scores:
        share = 1.0 * (score.adviser == ranker) if shape.task == RANKING else scored.weights[score.adviser]
        chances[score.option] += share * score.value
    if shape.task == CLASSES and has_majority(ledger):
        boldest = 0.0
        for score in scored.scores:
            boldest = max(boldest, score.value if scored.options[score.option] == ledger.majority else 0.0)
        note_chance(ledger, boldest)
    chosen = 0
    for option in range(len(chances)):
        note_class(state, scored.options[option])
        if chances[option] > chances[chosen]:
            chosen = option
    if shape.task == CHOICE or shape.loss == ZERO_ONE:
        chosen = choose(chances, draw)
    head.prediction, head.mean, head.rounds, head.form = chosen, chosen, ledger.rounds, shape.task
    head.answer = TICKET_WORDS + len(scored.heading) + len(chances)
    head.inputs, head.memo = len(inputs), len(scored.weights)
    end = copy(scored.weights, ticket, copy(inputs, ticket, head.answer))
    for adviser in read_option_scores(plan, state, span(ticket, head.answer, head.inputs), scratch).advisers:
        note_advice(plan, state, adviser.expert, adviser.usable != 0)
        adviser.expert = profiles_of(plan, state)[adviser.expert].id
    return float(end)


@inner
def named_losses(outcome: Words) -> NDArray[Any]:
    return rows(span(outcome, OUTCOME_WORDS, len(outcome) - OUTCOME_WORDS), NAMED_LOSS)


@inner
def loss_named(outcome: Words, code: int) -> float:
    """The loss that a label gives for a name, or NaN. Its pairs are sorted by code."""
    given = named_losses(outcome)
    low, high = 0, len(given)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if given[middle].code < code else (low, middle)
    return given[low].loss if low < len(given) and given[low].code == code else math.nan


@inner
def given_losses(scored: OptionScores, outcome: Words) -> None:
    """Read each adviser's loss from a label: its own, or else that of the actions it advised, or else NaN."""
    scored.losses[:] = 0.0
    for score in scored.scores:
        scored.losses[score.adviser] += score.value * loss_named(outcome, scored.options[score.option])
    for i in range(len(scored.advisers)):
        own = loss_named(outcome, scored.advisers[i].code)
        scored.losses[i] = scored.losses[i] if math.isnan(own) else own


@inner
def square_losses(scored: OptionScores, truth: int) -> None:
    """Each adviser's Brier score."""
    scored.losses[:] = 0.0
    for score in scored.scores:
        if score.option < truth or truth < 0:
            scored.losses[score.adviser] += score.value**2
    for i in range(len(scored.losses)):
        scored.losses[i] += (scored.hits[i] - 1) ** 2
    for score in scored.scores:
        if score.option > truth >= 0:
            scored.losses[score.adviser] += score.value**2


@inner
def mix_loss(loss: int, scored: OptionScores, weights: Words, truth: int) -> float:
    """The square or log loss of the mix under ``weights``. Its derivative in each weight is left in ``shown``."""
    total, scores, end = 0.0, scored.scores, 0
    if loss == LOG:
        for i in range(len(weights)):
            total += weights[i] * max(scored.hits[i], LEAST_CHANCE)
        for i in range(len(weights)):
            scored.shown[i] = -max(scored.hits[i], LEAST_CHANCE) / math.exp(math.log(total))
        return -math.log(total)
    scored.shown[:] = 0.0
    for option in range(len(scored.options)):
        start, chance = end, 0.0
        while end < len(scores) and scores[end].option == option:
            chance, end = chance + weights[scores[end].adviser] * scores[end].value, end + 1
        error = chance - (option == truth)
        total += error**2
        for k in range(start, end):
            scored.shown[scores[k].adviser] += 2 * error * scores[k].value
    return total + (truth < 0)


@inner
def mean_loss(weights: Words, losses: Words, columns: Ints, everyone: bool) -> float:
    """The weighted mean, kept within the losses of the advisers that have a say, or had weight if ``everyone``."""
    total, low, high = 0.0, math.inf, -math.inf
    for i in range(len(weights)):
        if columns[i] >= 0 or (everyone and weights[i] > 0):
            total += weights[i] * losses[i]
            low, high = min(low, losses[i]), max(high, losses[i])
    return min(max(total, low), high)


@inner
def count_shadows(plan: Words, state: Words, scored: OptionScores, losses: Words, own: float, weight: float) -> None:
    """Score the advisers in shadow whose loss is known, beside the tenant's ``own``."""
    for i in range(len(losses) if fields(plan, PLAN).has_shadow else 0):
        column = column_of(plan, state, scored.advisers[i].expert)
        if column >= 0 and scored.columns[i] < 0 and scored.advisers[i].usable and not math.isnan(losses[i]):
            count_shadow(plan, state, column, losses[i], own, weight)


@inner
def tell(
    plan: Words, state: Words, ticket: Words, outcome: Words, scratch: Words, tenant: int, key: int, _: bool
) -> float:
    """Learn from the label of a ticket. Returns a fault, or 0."""
    shape, ledger, head = fields(plan, PLAN), fields(state, LEDGER), fields(ticket, TICKET)
    scored = read_option_scores(plan, state, span(ticket, head.answer, head.inputs), scratch)
    label, code, weight = fields(outcome, OUTCOME), rows(outcome, INT)[1], weight_of(ticket)
    published_weights, chosen = span(ticket, head.answer + head.inputs, head.memo), int(head.prediction)
    losses, truth = scored.losses, -1
    for option in range(len(scored.options)):
        if scored.options[option] == code:
            truth = option
    scored.hits[:] = 0.0
    for score in scored.scores:
        if score.option == truth:
            scored.hits[score.adviser] = score.value
    curved = shape.task == CLASSES and (shape.loss == SQUARE or shape.loss == LOG)
    if label.kind == LOSSES:
        given_losses(scored, outcome)
    elif curved and shape.loss == SQUARE:
        square_losses(scored, truth)
    else:
        for i in range(len(losses)):
            losses[i] = -math.log(max(scored.hits[i], LEAST_CHANCE)) if curved else 1 - scored.hits[i]
    met = ledger.columns
    heard = find_columns(plan, state, scored, True)
    for i in range(len(losses)):
        if math.isnan(losses[i]) and (scored.columns[i] >= 0 or published_weights[i] > 0):
            ledger.columns = met
            return float(Fault.LOSS_MISSING.value)

    one_sided = False
    if shape.task != CHOICE:
        note_match(state, code, truth >= 0)
        one_sided = note_label(plan, state, code) and shape.task == CLASSES
    published = mean_loss(published_weights, losses, scored.columns, True)
    if curved:
        published = min(published, mix_loss(shape.loss, scored, published_weights, truth))
    if heard and weight > 0:
        memo = memo_of(plan, state, scratch)
        r = open_round(plan, state, scratch, scored.context, memo, LINEAR, tenant, key, weight, one_sided)
        weigh(plan, r, scored)
        undelayed = mean_loss(scored.weights, losses, scored.columns, False)
        if curved:
            undelayed = min(undelayed, mix_loss(shape.loss, scored, scored.weights, truth))
        show(r, scored, scored.shown if curved and shape.linearises else losses)
        prediction = call(shape.predict, (r,))
        copy(r.advice, r.losses, 0)
        call(shape.learn, (r, 0.0, prediction))
        show(r, scored, losses)
        count_round(plan, state, r.advice, published, undelayed, weight)
    else:
        count_unseen(plan, state, published, weight)
    count_shadows(plan, state, scored, losses, published, weight)
    ledger.mistakes += shape.task == CLASSES and chosen != truth and weight > 0
    return 0.0
