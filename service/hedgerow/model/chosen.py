"""A choice's label that gives the loss of one action: the tenant's own choice, or what another policy chose.

outcome   OUTCOME | for another policy's choice, a NAMED_LOSS with the action's code and its propensity, or 0

An expert's *ratio* is its chance of the action, over the chance with which the action was taken. The loss times that
ratio estimates the expert's loss without bias. A learner's ``learn_chosen`` may estimate it with less noise.
"""

import math

from hedgerow.jit import Words, call, fields, inner, span
from hedgerow.learners.interface import Round
from hedgerow.learners.losses import LINEAR
from hedgerow.model import options
from hedgerow.model.accounts import count_round, count_unseen
from hedgerow.model.layout import (
    CHOSEN_LOSS,
    LEDGER,
    OUTCOME,
    PLAN,
    TICKET,
    TICKET_WORDS,
    Fault,
    copy,
    memo_of,
    open_round,
    weight_of,
)
from hedgerow.model.options import OptionScores, find_columns, mean_loss, named_losses, read_option_scores, show

ask = options.ask


@inner
def action_taken(scored: OptionScores, chances: Words, own: int, outcome: Words) -> tuple[int, float, bool]:
    """The option, or minus a fault; the chance that it had; and whether another policy took it."""
    given = named_losses(outcome)
    if len(given) == 0 or (given[0].code == scored.options[own] and given[0].loss == 0):
        return own, chances[own], False
    if given[0].loss == 0:
        return -Fault.PROPENSITY_MISSING.value, 0.0, True
    for option in range(len(scored.options)):
        if scored.options[option] == given[0].code:
            return option, given[0].loss, True
    return -Fault.ACTION_UNKNOWN.value, 0.0, True


@inner
def recall_weights(r: Round, scored: OptionScores, asked: Words) -> None:
    """Give the learner the weights that it had at question time."""
    r.weights[:] = 0.0
    for i in range(len(asked)):
        if scored.columns[i] >= 0:
            r.weights[scored.columns[i]] = asked[i]


@inner
def tell(
    plan: Words, state: Words, ticket: Words, outcome: Words, scratch: Words, tenant: int, key: int, at_once: bool
) -> float:
    """Learn from the label of a ticket. Returns a fault, or 0."""
    shape, ledger, head = fields(plan, PLAN), fields(state, LEDGER), fields(ticket, TICKET)
    if fields(outcome, OUTCOME).kind != CHOSEN_LOSS:
        return options.tell(plan, state, ticket, outcome, scratch, tenant, key, at_once)
    scored = read_option_scores(plan, state, span(ticket, head.answer, head.inputs), scratch)
    chances = span(ticket, TICKET_WORDS + len(scored.heading), len(scored.options))
    action, chance, logged = action_taken(scored, chances, int(head.prediction), outcome)
    if action < 0:
        return float(-action)
    loss, weight, ratios, losses = fields(outcome, OUTCOME).value, weight_of(ticket), scored.hits, scored.losses
    asked, published = span(ticket, head.answer + head.inputs, head.memo), loss
    usual = ledger.loss / max(ledger.rounds + ledger.extra_weight, 1e-100)
    ratios[:] = 0.0
    for score in scored.scores:
        if score.option == action:
            ratios[score.adviser] = score.value / chance
    if find_columns(plan, state, scored, True) and weight > 0:
        memo = memo_of(plan, state, scratch)
        r = open_round(plan, state, scratch, scored.context, memo, LINEAR, tenant, key, weight, False)
        for i in range(len(ratios)):
            scored.shown[i] = ratios[i] * (asked[i] if shape.learn_chosen else loss)
        show(r, scored, scored.shown)
        copy(r.advice, r.losses, 0)
        if shape.learn_chosen:
            recall_weights(r, scored, asked)
            show(r, scored, ratios)
            call(shape.learn_chosen, (r, loss, logged, ledger.rounds - head.rounds))
        else:
            call(shape.learn, (r, 0.0, call(shape.predict, (r,))))
        whole = True  # Whether all who had weight still have a say.
        for i in range(len(ratios)):
            column = scored.columns[i]
            losses[i], scored.weights[i] = (r.losses[column], r.weights[column]) if column >= 0 else (loss, 0.0)
            whole &= column >= 0 or asked[i] == 0
        then = mean_loss(asked, losses, scored.columns, True)
        now = mean_loss(scored.weights, losses, scored.columns, False)
        published = then if logged or (shape.bound and whole) else loss
        count_round(plan, state, r.losses, published, now if shape.bound else published + (now - then), weight)
    else:
        count_unseen(plan, state, published, weight)
    if shape.has_shadow:
        for score in scored.scores:  # Nothing can be said of an expert that advises what is never tried.
            if chances[score.option] == 0 and not logged:
                ratios[score.adviser] = math.nan
        for i in range(len(ratios)):
            scored.shown[i] = usual + ratios[i] * (loss - usual)
        options.count_shadows(plan, state, scored, scored.shown, published, weight)
    ledger.estimated = 1
    return 0.0
