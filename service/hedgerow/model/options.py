"""The classes, ranking and choice tasks, as kernels.

In all three, each expert scores the question's options: a chance for each class or action, or 1 / rank for each item.
The learner only weighs the experts. It is then shown the experts' losses as its advice, under the linear loss. The
loss of a mix is at most the mix of the losses, so its theorem carries over.

inputs   CHOICES | the options' names as JSON | a code for each option, then for each expert | scores by expert
answer   CHOICES | the names | a chance or score for each option

A sleeper's first score is NaN. Where experts are themselves the options, each has a single score.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.jit import Ints, Words, borrowed, call, fields, inner, record, rows, span, words
from hedgerow.learners.draws import choose, uniform
from hedgerow.learners.interface import Round
from hedgerow.learners.losses import LEAST_CHANCE, LINEAR, LOG, SQUARE, ZERO_ONE
from hedgerow.model.accounts import book
from hedgerow.model.layout import (
    CHOICE,
    CHOSEN_LOSS,
    CLASSES,
    LEDGER,
    LOSSES,
    OUTCOME,
    OUTCOME_WORDS,
    PLAN,
    RANKING,
    TICKET,
    TICKET_WORDS,
    Fault,
    copy,
    open_round,
)

CHOICES = record(experts=int, options=int, text=int, direct=int)
PRICE = record(code=int, loss=float)
CHOICES_WORDS = words(CHOICES)
INT = np.dtype(np.int64)


@borrowed
class Offer(NamedTuple):
    """A question's inputs by name."""

    heading: Words  # CHOICES and the names
    options: Ints
    experts: Ints
    scores: Words
    direct: bool  # The experts are the options.


@inner
def read_offer(inputs: Words) -> Offer:
    head = fields(inputs, CHOICES)
    codes = CHOICES_WORDS + head.text
    scores = codes + head.options + head.experts
    return Offer(
        span(inputs, 0, codes),
        rows(span(inputs, codes, head.options), INT),
        rows(span(inputs, codes + head.options, head.experts), INT),
        span(inputs, scores, len(inputs) - scores),
        head.direct != 0,
    )


@inner
def awake(offer: Offer, expert: int) -> bool:
    width = 1 if offer.direct else len(offer.options)
    return expert < len(offer.experts) and not math.isnan(offer.scores[expert * width])


@inner
def score(offer: Offer, expert: int, option: int) -> float:
    if option < 0 or not awake(offer, expert):
        return 0.0
    if offer.direct:
        return 1.0 if expert == option else 0.0
    return offer.scores[expert * len(offer.options) + option]


@inner
def mixed(offer: Offer, weights: Words, option: int) -> float:
    """The weighted mean score of an option."""
    if offer.direct:
        return weights[option]
    total = 0.0
    for expert in range(len(offer.experts)):
        total += weights[expert] * score(offer, expert, option)
    return total


@inner
def weigh(plan: Words, r: Round, offer: Offer) -> None:
    for expert in range(len(r.advice)):
        r.advice[expert] = 0.0 if awake(offer, expert) else math.nan
    call(fields(plan, PLAN).predict, (r,))


@inner
def ask(plan: Words, state: Words, inputs: Words, ticket: Words, scratch: Words, tenant: int, key: int) -> float:
    """Write the ticket of a question, and return its length. The ticket's memo is the weights."""
    shape, ledger, head, offer = fields(plan, PLAN), fields(state, LEDGER), fields(ticket, TICKET), read_offer(inputs)
    ledger.columns = max(ledger.columns, len(offer.experts))
    nothing = span(scratch, 0, 0)
    r = open_round(plan, state, scratch, nothing, nothing, LINEAR, tenant, key)
    weigh(plan, r, offer)
    draw = uniform(r.seed, 0)
    ranker = choose(r.weights, draw)
    chances = span(ticket, copy(offer.heading, ticket, TICKET_WORDS), len(offer.options))
    chosen = 0
    for option in range(len(chances)):
        chances[option] = score(offer, ranker, option) if shape.task == RANKING else mixed(offer, r.weights, option)
        if chances[option] > chances[chosen]:
            chosen = option
    if shape.task == CHOICE or shape.loss == ZERO_ONE:
        chosen = choose(chances, draw)
    head.prediction, head.mean, head.rounds, head.form = chosen, chosen, ledger.rounds, shape.task
    head.answer, head.inputs, head.memo = TICKET_WORDS + len(offer.heading) + len(chances), len(inputs), len(r.weights)
    return float(copy(r.weights, ticket, copy(inputs, ticket, head.answer)))


@inner
def price_of(outcome: Words, code: int) -> float:
    """The loss that a label gives for a name, or NaN. Its pairs are sorted by code."""
    prices = rows(span(outcome, OUTCOME_WORDS, len(outcome) - OUTCOME_WORDS), PRICE)
    low, high = 0, len(prices)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if prices[middle].code < code else (low, middle)
    return prices[low].loss if low < len(prices) and prices[low].code == code else math.nan


@inner
def given_losses(offer: Offer, outcome: Words, losses: Words) -> bool:
    """Read each awake expert's loss from a label: its own, or else that of the actions it advised."""
    for expert in range(len(offer.experts)):
        if awake(offer, expert):
            losses[expert] = price_of(outcome, offer.experts[expert])
            if math.isnan(losses[expert]):
                losses[expert] = 0.0
                for option in range(len(offer.options)):
                    if score(offer, expert, option) > 0:
                        losses[expert] += score(offer, expert, option) * price_of(outcome, offer.options[option])
            if math.isnan(losses[expert]):
                return False
    return True


@inner
def class_loss(loss: int, offer: Offer, weights: Words, expert: int, truth: int) -> float:
    """The square (Brier) or log loss of one expert, or, if ``expert`` is negative, of the mix under ``weights``."""
    total = 0.0
    if loss == LOG:
        for i in range(len(offer.experts)):
            share = weights[i] if expert < 0 else 1.0 if i == expert else 0.0
            total += share * max(score(offer, i, truth), LEAST_CHANCE)
        return -math.log(total)
    for option in range(len(offer.options)):
        chance = mixed(offer, weights, option) if expert < 0 else score(offer, expert, option)
        total += (chance - (option == truth)) ** 2
    return total + (truth < 0)


@inner
def show_gradient(r: Round, loss: int, offer: Offer, truth: int) -> None:
    """Replace the advice by the derivative of the mix's loss in each weight."""
    if loss == LOG:
        chance = math.exp(-class_loss(LOG, offer, r.weights, -1, truth))
        for expert in range(len(offer.experts)):
            r.advice[expert] -= max(score(offer, expert, truth), LEAST_CHANCE) / chance
        return
    for option in range(len(offer.options)):
        slope = 2 * (mixed(offer, r.weights, option) - (option == truth))
        for expert in range(len(offer.experts)):
            r.advice[expert] += slope * score(offer, expert, option)


@inner
def mean_loss(weights: Words, losses: Words) -> float:
    total, low, high = 0.0, math.inf, -math.inf
    for expert in range(len(weights)):
        if not math.isnan(losses[expert]):
            total += weights[expert] * losses[expert]
            low, high = min(low, losses[expert]), max(high, losses[expert])
    return min(max(total, low), high)


@inner
def tell(
    plan: Words, state: Words, ticket: Words, outcome: Words, scratch: Words, tenant: int, key: int, _: bool
) -> float:
    """Learn from the label of a ticket. Returns a fault, or 0."""
    shape, ledger, head = fields(plan, PLAN), fields(state, LEDGER), fields(ticket, TICKET)
    offer, label = read_offer(span(ticket, head.answer, head.inputs)), fields(outcome, OUTCOME)
    published_weights, chosen = span(ticket, head.answer + head.inputs, head.memo), int(head.prediction)
    nothing = span(scratch, 0, 0)
    memo = open_round(plan, state, scratch, nothing, nothing, LINEAR, tenant, key).memo
    r = open_round(plan, state, scratch, nothing, memo, LINEAR, tenant, key)
    losses = span(scratch, 3 * ledger.capacity, len(r.advice))
    curved = shape.task == CLASSES and (shape.loss == SQUARE or shape.loss == LOG)
    truth = -1
    for option in range(len(offer.options)):
        if offer.options[option] == rows(outcome, INT)[1]:
            truth = option
    chance = mixed(offer, published_weights, chosen)
    for expert in range(len(losses)):
        if not awake(offer, expert):
            losses[expert] = math.nan
        elif label.kind == CHOSEN_LOSS:
            losses[expert] = label.value * score(offer, expert, chosen) / chance
        elif curved:
            losses[expert] = class_loss(shape.loss, offer, published_weights, expert, truth)
        else:
            losses[expert] = 1 - score(offer, expert, truth)
    if label.kind == LOSSES and not given_losses(offer, outcome, losses):
        return float(Fault.LOSS_MISSING.value)

    weigh(plan, r, offer)
    published, undelayed = mean_loss(published_weights, losses), mean_loss(r.weights, losses)
    if curved:
        published = min(published, class_loss(shape.loss, offer, published_weights, -1, truth))
        undelayed = min(undelayed, class_loss(shape.loss, offer, r.weights, -1, truth))
    if curved and shape.linearises:
        show_gradient(r, shape.loss, offer, truth)
    else:
        copy(losses, r.advice, 0)
    prediction = call(shape.predict, (r,))
    copy(r.advice, r.losses, 0)
    call(shape.learn, (r, 0.0, prediction))
    book(plan, state, losses, published, undelayed)
    ledger.estimated |= label.kind == CHOSEN_LOSS
    ledger.mistakes += shape.task == CLASSES and chosen != truth
    return 0.0
