"""Where things lie in a model's flat arrays.

plan     PLAN | the learner's constants | the hypothesis class's constants     (shared, never stored)
state    LEDGER | the learner's state | an ACCOUNT for each column | the learner's words for each column
ticket   TICKET | the answer's values | the inputs | the memo                   (one for each pending question)
outcome  OUTCOME | (code, loss) pairs                                           (a label)
"""

from enum import IntEnum

import numpy as np

from hedgerow.jit import Words, compiled, fields, record, rows, span, words
from hedgerow.learners.draws import scramble
from hedgerow.learners.interface import ACCOUNT, FEATURE, Round, Shape

PLAN = record(
    **dict.fromkeys(("ask", "tell", "predict", "learn", "bound", "observe", "advise"), int),  # addresses, or 0
    **dict.fromkeys(Shape._fields, int),
    **dict.fromkeys(("task", "loss", "seed", "window", "extras", "constants", "class_constants"), int),
    **dict.fromkeys(("takes_features", "labelled", "linearises", "bandit"), int),
    quantile=float,
)
LEDGER = record(
    capacity=int,  # columns that have room
    columns=int,  # columns that the learner has met
    by_features=int,
    rounds=int,
    mistakes=int,
    estimated=int,
    loss=float,
    delay_cost=float,
    mark_rounds=(int, 2),  # the older and the newer start of the recent window
    mark_losses=(float, 2),
)
TICKET = record(
    prediction=float,  # as published
    mean=float,  # before any draw
    rounds=int,
    form=np.int32,
    answer=np.int32,  # words of the answer, this record included
    inputs=np.int32,
    memo=np.int32,
)
OUTCOME = record(kind=int, value=float)

PLAN_WORDS, LEDGER_WORDS, ACCOUNT_WORDS = words(PLAN), words(LEDGER), words(ACCOUNT)
TICKET_WORDS, OUTCOME_WORDS = words(TICKET), words(OUTCOME)

NUMBER, CLASSES, RANKING, CHOICE, DRAWN = range(5)  # The tasks, and the forms of an answer.
VALUE, NAME, LOSSES, CHOSEN_LOSS = range(4)  # The kinds of outcome.


class Fault(IntEnum):
    """Why a kernel refused its input, having changed nothing."""

    ADVICE_RANGE = 1
    NO_ADVICE = 2
    LABEL_RANGE = 3
    LABEL_KIND = 4
    LOSS_MISSING = 5
    LOSS_NEGATIVE = 6


FAULTS: dict[int, str] = {
    Fault.ADVICE_RANGE: "advice: must be within ±1e50, and between 0 and 1 for the log and zero-one losses",
    Fault.NO_ADVICE: "advice: at least one expert must answer",
    Fault.LABEL_RANGE: "label: must be within ±1e50, between 0 and 1 for the log loss, and 0 or 1 for zero-one",
    Fault.LABEL_KIND: "label: does not suit the tenant's task; number takes a numeric `label`, classes and ranking "
    "take `label`, and choice takes `losses`, or `loss` with the learner exp3 or exp4",
    Fault.LOSS_MISSING: "losses: give one for each expert that advised, or for each action advised",
    Fault.LOSS_NEGATIVE: "loss: exp3 and exp4 need losses of 0 or more; for a reward, send its shortfall from the most",
}

inline = compiled(inline="always")


@compiled()
def ticket_room(plan: Words, state: Words, inputs: int) -> int:
    """The most words that the ticket of a question can take."""
    shape, d = fields(plan, PLAN), fields(state, LEDGER).capacity
    room = TICKET_WORDS + shape.extras + 1 + inputs + shape.memo + shape.memo_per_expert * d
    return room if shape.task == NUMBER else room + inputs + d


@compiled()
def scratch_room(plan: Words, state: Words) -> int:
    shape, d = fields(plan, PLAN), fields(state, LEDGER).capacity
    return (5 + shape.memo_per_expert + shape.work_per_expert) * d + shape.memo + shape.extras + shape.work


@inline
def accounts_of(plan: Words, state: Words) -> Words:
    ledger = fields(state, LEDGER)
    count = 0 if ledger.by_features else ledger.columns
    return rows(span(state, LEDGER_WORDS + fields(plan, PLAN).state, count * ACCOUNT_WORDS), ACCOUNT)


@inline
def open_round(
    plan: Words, state: Words, scratch: Words, features: Words, asked: Words, loss: int, tenant: int, key: int
) -> Round:
    """The learner's view of a model. Its advice is the start of ``scratch``."""
    shape, ledger = fields(plan, PLAN), fields(state, LEDGER)
    columns = ledger.columns
    d = 0 if ledger.by_features else columns
    experts = LEDGER_WORDS + shape.state + (0 if ledger.by_features else ledger.capacity * ACCOUNT_WORDS)
    memo_at, memo = 5 * ledger.capacity, shape.memo + shape.memo_per_expert * columns
    return Round(
        constants=span(plan, PLAN_WORDS, shape.constants),
        state=span(state, LEDGER_WORDS, shape.state),
        experts=span(state, experts, shape.expert * columns + shape.pair * (columns * (columns + 1) // 2)),
        accounts=accounts_of(plan, state),
        advice=span(scratch, 0, d),
        features=rows(features, FEATURE),
        weights=span(scratch, ledger.capacity, d),
        losses=span(scratch, 2 * ledger.capacity, d),
        memo=span(scratch, memo_at, memo),
        asked=asked,
        extras=span(scratch, memo_at + memo, shape.extras),
        work=span(scratch, memo_at + memo + shape.extras, shape.work + shape.work_per_expert * columns),
        loss=loss,
        quantile=shape.quantile,
        rounds=ledger.rounds,
        tenant_seed=scramble(shape.seed, tenant),
        seed=scramble(shape.seed, key),
        weight=1.0,
        one_sided=False,
        dropped=0,
        dropped_prior=0.0,
    )


@inline
def copy(source: Words, target: Words, at: int) -> int:
    """Copy ``source`` to ``target[at:]``, and return where it ends."""
    for i in range(len(source)):
        target[at + i] = source[i]
    return at + len(source)
