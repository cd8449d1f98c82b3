"""The regret accounts: what was published, against each expert.

On the rounds where an expert is awake, our regret against it is the learner's undelayed regret, which its theorem
limits, plus the delay cost of those rounds. An expert that slept through rounds of negative delay cost has a larger
share than the total, so the bound adds the largest share. With no sleepers that is the total itself.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.jit import Words, call, fields, inner, kernel, record, span, words
from hedgerow.learners.losses import LINEAR, as_advice
from hedgerow.model.layout import LEDGER, NUMBER, PLAN, accounts_of, copy, open_round, scratch_room


class Standing(NamedTuple):
    best: float  # a column, or -1
    rounds: float
    loss: float
    regret: float
    bound: float
    delay_cost: float
    recent_rounds: float
    recent_loss: float
    recent_regret: float
    mistakes: float
    estimated: float


STANDING = record(**dict.fromkeys(Standing._fields, float))
STANDING_WORDS = words(STANDING)


@inner
def book(plan: Words, state: Words, losses: Words, published: float, undelayed: float) -> None:
    """Count one round, given each expert's loss, the published answer's loss, and the loss without delay."""
    ledger, accounts = fields(state, LEDGER), accounts_of(plan, state)
    if ledger.rounds - ledger.mark_rounds[1] >= fields(plan, PLAN).window:
        ledger.mark_rounds[0], ledger.mark_rounds[1] = ledger.mark_rounds[1], ledger.rounds
        ledger.mark_losses[0], ledger.mark_losses[1] = ledger.mark_losses[1], ledger.loss
        for account in accounts:
            account.marks[0], account.marks[1] = account.marks[1], account.regret
    ledger.rounds += 1
    ledger.loss += published
    ledger.delay_cost += published - undelayed
    for i in range(len(losses)):
        if not math.isnan(losses[i]):
            account = accounts[i]
            account.rounds += 1
            account.loss += losses[i]
            account.regret += published - losses[i]
            account.delay_cost += published - undelayed


@kernel
def take_stock(plan: Words, state: Words) -> Words:
    """A ``Standing``, then the weights that apply when all experts are awake and agree, then the experts' losses."""
    shape, ledger = fields(plan, PLAN), fields(state, LEDGER)
    d = len(accounts_of(plan, state))
    out = np.empty(STANDING_WORDS + 2 * d + scratch_room(plan, state))
    scratch = span(out, STANDING_WORDS + 2 * d, len(out) - STANDING_WORDS - 2 * d)
    nothing = span(scratch, 0, 0)
    r = open_round(plan, state, scratch, nothing, nothing, shape.loss if shape.task == NUMBER else LINEAR, 0, 0)
    best, regret, recent_regret, delay_cost = -1, 0.0, 0.0, ledger.delay_cost
    for i in range(d):
        account = r.accounts[i]
        r.advice[i], r.weights[i], out[STANDING_WORDS + d + i] = as_advice(r.loss, 0.5), 0.0, account.loss
        if account.rounds:
            if best < 0 or account.regret - account.marks[0] > recent_regret:
                recent_regret = account.regret - account.marks[0]
            if best < 0 or account.regret > regret:
                best, regret = i, account.regret
            delay_cost = max(delay_cost, account.delay_cost)
    if d:
        call(shape.predict, (r,))
        copy(r.weights, out, STANDING_WORDS)
    standing = fields(out, STANDING)
    standing.bound = call(shape.bound, (r,)) + delay_cost if shape.bound else math.nan
    standing.best, standing.regret, standing.recent_regret = best, regret, recent_regret
    standing.rounds, standing.loss, standing.delay_cost = ledger.rounds, ledger.loss, ledger.delay_cost
    standing.recent_rounds = ledger.rounds - ledger.mark_rounds[0]
    standing.recent_loss = ledger.loss - ledger.mark_losses[0]
    standing.mistakes, standing.estimated = ledger.mistakes, ledger.estimated
    return out[: STANDING_WORDS + 2 * d]
