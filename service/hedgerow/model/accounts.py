"""The regret accounts: what was published, against each expert. Every loss in them is times its round's weight.

On the rounds where an expert is awake, our regret against it is the learner's undelayed regret, which its theorem
limits, plus the delay cost of those rounds. An expert that slept through rounds of negative delay cost has a larger
share than the total, so the bound adds the largest share. With no sleepers that is the total itself.

The theorem says nothing of rounds that the learner was not shown, so an expert's regret on those is part of its share.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.jit import Words, call, fields, inner, kernel, record, span, words
from hedgerow.learners.losses import LINEAR, as_advice
from hedgerow.model.health import is_lopsided
from hedgerow.model.layout import LEDGER, NUMBER, PLAN, accounts_of, open_round, profiles_of, scratch_room


class Standing(NamedTuple):
    best: float  # a column, or -1
    rounds: float
    extra_weight: float
    loss: float
    regret: float
    bound: float
    delay_cost: float
    recent_rounds: float
    recent_loss: float
    recent_regret: float
    mistakes: float
    estimated: float
    absent: float  # experts that have given no advice for long
    unusable: float  # experts whose advice could not always be used
    sleepers: float  # experts in use that have missed some round
    streak: float  # as in LEDGER
    unmatched: float
    lopsided: float
    has_description: float


STANDING = record(**dict.fromkeys(Standing._fields, float))
STANDING_WORDS = words(STANDING)


@inner
def count_round(plan: Words, state: Words, losses: Words, published: float, undelayed: float, weight: float) -> None:
    """Count one round, given each expert's loss, the published answer's loss, and the loss without delay."""
    shape, ledger, accounts = fields(plan, PLAN), fields(state, LEDGER), accounts_of(plan, state)
    if ledger.rounds - ledger.mark_rounds[1] >= shape.window:
        ledger.mark_rounds[0], ledger.mark_rounds[1] = ledger.mark_rounds[1], ledger.rounds
        ledger.mark_losses[0], ledger.mark_losses[1] = ledger.mark_losses[1], ledger.loss
        for account in accounts:
            account.marks[0], account.marks[1] = account.marks[1], account.regret
    if weight != 1:
        ledger.extra_weight += weight - 1
        ledger.unbounded |= weight > 0 and not shape.weighs
    delay_cost = weight * (published - undelayed)
    ledger.rounds += 1
    ledger.loss += weight * published
    ledger.delay_cost += delay_cost
    for i in range(len(losses)):
        if not math.isnan(losses[i]):
            account = accounts[i]
            account.rounds += 1
            account.loss += weight * losses[i]
            account.regret += weight * (published - losses[i])
            account.delay_cost += delay_cost


@inner
def count_unseen(plan: Words, state: Words, published: float, weight: float) -> None:
    """Count a round that the learner is not shown: its weight is 0, or all who advised have since lost their say."""
    count_round(plan, state, span(state, 0, 0), published, published, weight)
    fields(state, LEDGER).unseen += 1


@inner
def count_shadow(plan: Words, state: Words, column: int, loss: float, published: float, weight: float) -> None:
    profile = profiles_of(plan, state)[column]
    profile.rounds += weight > 0
    profile.loss += weight * loss
    profile.regret += weight * (published - loss)


@kernel
def take_stock(plan: Words, state: Words, everyone: bool, has_description: int) -> Words:
    """A ``Standing``, then the weights that apply when the experts in use all answer and agree, then their losses.

    A long-absent expert has NaN for both, unless ``everyone`` is to be weighed, those in shadow too.
    ``has_description`` is the address of that kernel of the learner, or 0.
    """
    shape, ledger, profiles = fields(plan, PLAN), fields(state, LEDGER), profiles_of(plan, state)
    d = len(profiles)
    out = np.zeros(STANDING_WORDS + 2 * d + scratch_room(plan, state))
    standing, weights, losses = fields(out, STANDING), span(out, STANDING_WORDS, d), span(out, STANDING_WORDS + d, d)
    scratch = span(out, STANDING_WORDS + 2 * d, len(out) - STANDING_WORDS - 2 * d)
    nothing, loss = span(scratch, 0, 0), shape.loss if shape.task == NUMBER else LINEAR
    r = open_round(plan, state, scratch, nothing, nothing, loss, 0, 0, 1.0, False)
    best, awake, share = -1, 0, ledger.delay_cost
    for i in range(d):
        profile, met = profiles[i], i < len(r.advice)
        absent = ledger.questions - max(profile.advised_at, ledger.all_advised_at) > shape.absence and not everyone
        standing.absent += absent
        standing.unusable += profile.unusable > 0
        losses[i] = profile.loss + (r.accounts[i].loss if met else 0.0)
        if absent or not (met or profile.shadow or profile.rounds):
            weights[i] = losses[i] = math.nan
        elif profile.rounds + (r.accounts[i].rounds if met else 0) < ledger.rounds:
            standing.sleepers += 1
        heard = not absent and (everyone or not profile.shadow)
        if met:
            r.advice[i], awake = as_advice(r.loss, 0.5) if heard else math.nan, awake + heard
        if met and heard and r.accounts[i].rounds + profile.rounds:
            account = r.accounts[i]
            if best < 0 or account.regret - account.marks[0] > standing.recent_regret:
                standing.recent_regret = account.regret - account.marks[0]
            if best < 0 or account.regret + profile.regret > standing.regret:
                best, standing.regret = i, account.regret + profile.regret
            share = max(share, account.delay_cost + profile.regret)
    if awake:
        call(shape.predict, (r,))
        for i in range(len(r.weights)):
            weights[i] += r.weights[i]
    standing.bound, standing.has_description = math.nan, call(has_description, (r,)) if has_description else 1.0
    if shape.bound and not ledger.unbounded:
        standing.bound = call(shape.bound, (r,)) + share + ledger.allowance
    if best < 0 and standing.bound < 0:  # With no expert to compare with, the regret is 0.
        standing.bound = 0.0
    standing.best, standing.rounds, standing.extra_weight = best, ledger.rounds, ledger.extra_weight
    standing.loss, standing.delay_cost = ledger.loss, ledger.delay_cost
    standing.recent_rounds = ledger.rounds - ledger.mark_rounds[0]
    standing.recent_loss = ledger.loss - ledger.mark_losses[0]
    standing.mistakes, standing.estimated = ledger.mistakes, ledger.estimated
    standing.streak, standing.unmatched, standing.lopsided = ledger.streak, ledger.unmatched, is_lopsided(plan, state)
    return out[: STANDING_WORDS + 2 * d]
