"""The regret accounts: what was published, against each expert.

On the rounds where an expert is awake, our regret against it is the learner's undelayed regret, which its theorem
limits, plus the delay cost of those rounds. An expert that slept through rounds of negative delay cost has a larger
share than the total, so the bound adds the largest share. With no sleepers that is the total itself.
"""

import math

from hedgerow.jit import Words, call, fields, inner, kernel, record, span, words
from hedgerow.learners.layout import LEDGER, NUMBER, PLAN, accounts_of, copy, open_round
from hedgerow.learners.losses import LINEAR, as_advice

STANDING = record(best=int, regret=float, recent_regret=float, bound=float)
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
def take_stock(plan: Words, state: Words, scratch: Words, out: Words) -> None:
    """Fill ``out`` with a STANDING, and then with the weights that apply when all experts are awake and agree."""
    shape, standing, nothing = fields(plan, PLAN), fields(out, STANDING), span(scratch, 0, 0)
    r = open_round(plan, state, scratch, nothing, nothing, shape.loss if shape.task == NUMBER else LINEAR, 0, 0)
    standing.best, standing.regret, standing.recent_regret = -1, 0.0, 0.0
    delay_cost = fields(state, LEDGER).delay_cost
    for i in range(len(r.accounts)):
        account = r.accounts[i]
        r.advice[i], r.weights[i] = as_advice(r.loss, 0.5), 0.0
        if account.rounds:
            recent = account.regret - account.marks[0]
            if standing.best < 0 or recent > standing.recent_regret:
                standing.recent_regret = recent
            if standing.best < 0 or account.regret > standing.regret:
                standing.best, standing.regret = i, account.regret
            delay_cost = max(delay_cost, account.delay_cost)
    if len(r.advice):
        call(shape.predict, (r,))
        copy(r.weights, out, STANDING_WORDS)
    standing.bound = call(shape.bound, (r,)) + delay_cost if shape.bound else math.nan
