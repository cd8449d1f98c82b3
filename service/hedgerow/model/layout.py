"""Where things lie in a model's flat arrays.

plan     PLAN | the learner's constants | the hypothesis class's constants     (shared, never stored)
state    LEDGER | the learner's state | an ACCOUNT for each column | a PROFILE for each | the learner's words for each
ticket   TICKET | the answer's values | the inputs | the memo | the weight, unless it is 1
outcome  OUTCOME | (code, loss) pairs                                           (a label)

A *column* is the place of an expert, or of a feature, in the state. Features have no account and no profile. A *ticket*
is all that is kept of a question while it waits for its label. Columns move when an expert retires, so tickets name
experts by an *id*, which never changes and is never given out again.
"""

from enum import IntEnum

import numpy as np

from hedgerow.jit import Words, fields, inner, kernel, move, record, rows, span, words
from hedgerow.learners.draws import scramble
from hedgerow.learners.interface import ACCOUNT, FEATURE, Round, Sizes

CLASS_BITS = 256

PLAN = record(
    **dict.fromkeys(("ask", "tell", "predict", "learn", "bound", "observe", "advise"), int),  # addresses, or 0
    **dict.fromkeys(Sizes._fields, int),
    **dict.fromkeys(("task", "loss", "seed", "window", "absence", "extras", "constants", "class_constants"), int),
    **dict.fromkeys(("takes_features", "labelled", "linearises", "bandit", "weighs"), int),
    learn_chosen=int,  # an address, or 0
    contextual=int,
    has_shadow=int,
    has_default_label=int,
    extras_text=int,  # the words, at the end of the plan, that name the learner's extra fields
    quantile=float,
)
LEDGER = record(
    capacity=int,  # columns that have room
    columns=int,  # the first so many of them are those that the learner has met
    by_features=int,
    questions=int,
    waiting=int,  # questions that have had no label; some may have expired
    rounds=int,
    unseen=int,  # rounds that the present learner was not shown: they came before it, or had nothing to teach
    extra_weight=float,  # the sum of the rounds' weights, less their number
    mistakes=int,
    estimated=int,
    loss=float,
    delay_cost=float,
    mark_rounds=(int, 2),  # the older and the newer start of the recent window
    mark_losses=(float, 2),
    # What changes between rounds have left behind.
    generation=np.int32,  # goes up when the memos of waiting tickets lose their meaning
    renumbered=np.int32,  # 0 while each expert's id is its column
    next_id=np.int32,
    widest=np.int32,  # the most experts that it has had at once
    dropped=int,  # as in Round
    dropped_prior=float,
    allowance=float,  # added to the learner's bound
    unbounded=int,  # 1 once the learner's theorem no longer applies
    # What the tenant's health is judged by.
    all_advised_at=int,  # the count of questions when every expert last gave usable advice, which no profile records
    last_label=int,  # its bits
    streak=int,  # labels in a row that had that value
    streak_start=int,  # the count of questions when the streak began
    majority=int,  # the bits of the label that most rounds have had, if there is one: Boyer and Moore's vote
    margin=int,  # its lead in that vote
    chances=float,  # the sum of the highest chance that any expert gave it, over the ``polled`` questions
    polled=int,
    unmatched=float,  # a fading count of labels that named a class which no expert has given
    misses=int,  # labels in a row that named none of their question's classes
    classes=(int, CLASS_BITS // 64),  # a Bloom filter of the classes that experts have given
)
PROFILE = record(
    id=np.int32,
    by_id=np.int32,  # In the k-th profile, this is the column of the expert with the k-th smallest id.
    shadow=np.int32,
    unusable=np.int32,  # how often its advice could not be used
    unusable_at=int,  # the count of questions when that last happened
    advised_at=int,  # and when it last gave usable advice
    # Its account of the rounds that the present learner was not shown: in shadow, or under an earlier learner.
    rounds=int,
    loss=float,
    regret=float,
)
TICKET = record(
    prediction=float,  # as published
    mean=float,  # before any draw
    rounds=int,
    form=np.int8,
    weighted=np.int8,
    generation=np.uint16,
    answer=np.int32,  # words of the answer, this record included
    inputs=np.int32,
    memo=np.int32,
)
OUTCOME = record(kind=int, value=float)
WORD, INT = np.dtype(np.float64), np.dtype(np.int64)

PLAN_WORDS, LEDGER_WORDS, ACCOUNT_WORDS, PROFILE_WORDS = words(PLAN), words(LEDGER), words(ACCOUNT), words(PROFILE)
TICKET_WORDS, OUTCOME_WORDS = words(TICKET), words(OUTCOME)
GENERATIONS = 2**16 - 1
OPTION_ROWS = 5  # the scratch that ``options`` needs for each expert of a question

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
    ONLY_SHADOW = 7
    WEIGHT_RANGE = 8
    ACTION_UNKNOWN = 9
    PROPENSITY_MISSING = 10


FAULTS: dict[int, str] = {
    Fault.ADVICE_RANGE: "advice: must be within ±1e50, and between 0 and 1 for the log and zero-one losses",
    Fault.NO_ADVICE: "advice: at least one expert must answer",
    Fault.LABEL_RANGE: "label: must be within ±1e50, between 0 and 1 for the log loss, and 0 or 1 for zero-one",
    Fault.LABEL_KIND: "label: does not suit the tenant's task; number takes a numeric `label`, classes and ranking "
    "take `label`, and choice takes `losses`, or `loss` or `reward` with the learner auto, exp3 or exp4",
    Fault.LOSS_MISSING: "losses: give one for each expert that advised, or for each action advised",
    Fault.LOSS_NEGATIVE: "loss: this learner needs losses of 0 or more; for a reward, send its shortfall from the most",
    Fault.ACTION_UNKNOWN: "action: the question did not offer it",
    Fault.PROPENSITY_MISSING: "propensity: the action is not the one that was predicted, and cannot be learned from "
    "without the chance that it had",
    Fault.ONLY_SHADOW: "advice: at least one expert must answer that is not in the tenant's `shadow`",
    Fault.WEIGHT_RANGE: "weight: must be between 0 and 1e50",
}


@kernel
def ticket_room(plan: Words, state: Words, inputs: int) -> int:
    """The most words that the ticket of a question can take."""
    shape, d = fields(plan, PLAN), fields(state, LEDGER).capacity
    return TICKET_WORDS + shape.extras + shape.extras_text + 2 + 2 * inputs + shape.memo + shape.memo_per_expert * d


@kernel
def scratch_room(plan: Words, state: Words) -> int:
    """The words of scratch that a question or a label needs."""
    shape, ledger = fields(plan, PLAN), fields(state, LEDGER)
    room = (
        (5 + shape.memo_per_expert + shape.work_per_expert) * ledger.capacity + shape.memo + shape.extras + shape.work
    )
    return room if shape.task == NUMBER else room + OPTION_ROWS * ledger.widest


@inner
def accounts_of(plan: Words, state: Words) -> Words:
    """Those of the columns that the learner has met."""
    ledger = fields(state, LEDGER)
    count = 0 if ledger.by_features else ledger.columns
    return rows(span(state, LEDGER_WORDS + fields(plan, PLAN).state, count * ACCOUNT_WORDS), ACCOUNT)


@inner
def profiles_of(plan: Words, state: Words) -> Words:
    ledger = fields(state, LEDGER)
    count = 0 if ledger.by_features else ledger.capacity
    start = LEDGER_WORDS + fields(plan, PLAN).state + count * ACCOUNT_WORDS
    return rows(span(state, start, count * PROFILE_WORDS), PROFILE)


@inner
def column_of(plan: Words, state: Words, id: int) -> int:
    """The column of the expert with this id, or -1 if it has retired."""
    if not fields(state, LEDGER).renumbered:
        return id
    profiles = profiles_of(plan, state)
    low, high = 0, len(profiles)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if profiles[profiles[middle].by_id].id < id else (low, middle)
    return profiles[low].by_id if low < len(profiles) and profiles[profiles[low].by_id].id == id else -1


@inner
def weight_of(ticket: Words) -> float:
    head = fields(ticket, TICKET)
    return ticket[head.answer + head.inputs + head.memo] if head.weighted else 1.0


@inner
def memo_of(plan: Words, state: Words, scratch: Words) -> Words:
    """Where in the scratch the learner writes its memo."""
    shape, ledger = fields(plan, PLAN), fields(state, LEDGER)
    return span(scratch, 5 * ledger.capacity, shape.memo + shape.memo_per_expert * ledger.columns)


@inner
def open_round(
    plan: Words,
    state: Words,
    scratch: Words,
    features: Words,
    asked: Words,
    loss: int,
    tenant: int,
    key: int,
    weight: float,
    one_sided: bool,
) -> Round:
    """The learner's view of a model. Its advice is the start of ``scratch``."""
    shape, ledger = fields(plan, PLAN), fields(state, LEDGER)
    columns, memo = ledger.columns, memo_of(plan, state, scratch)
    d, extras = 0 if ledger.by_features else columns, 5 * ledger.capacity + len(memo)
    experts = LEDGER_WORDS + shape.state + len(profiles_of(plan, state)) * (ACCOUNT_WORDS + PROFILE_WORDS)
    return Round(
        constants=span(plan, PLAN_WORDS, shape.constants),
        state=span(state, LEDGER_WORDS, shape.state),
        experts=span(state, experts, shape.expert * columns + shape.pair * (columns * (columns + 1) // 2)),
        accounts=accounts_of(plan, state),
        advice=span(scratch, 0, d),
        features=rows(features, FEATURE),
        weights=span(scratch, ledger.capacity, d),
        losses=span(scratch, 2 * ledger.capacity, d),
        memo=memo,
        asked=asked,
        extras=span(scratch, extras, shape.extras),
        work=span(scratch, extras + shape.extras, shape.work + shape.work_per_expert * columns),
        loss=loss,
        quantile=shape.quantile,
        rounds=ledger.rounds - ledger.unseen,
        tenant_seed=scramble(shape.seed, tenant),
        seed=scramble(shape.seed, key),
        weight=weight,
        one_sided=one_sided,
        dropped=ledger.dropped,
        dropped_prior=ledger.dropped_prior,
    )


@inner
def copy(source: Words, target: Words, at: int) -> int:
    """Copy ``source`` to ``target[at:]``, and return where it ends."""
    move(source, span(target, at, len(source)))
    return at + len(source)
