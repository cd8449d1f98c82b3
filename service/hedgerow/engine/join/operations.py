"""What crosses into the join's kernels and back."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Ints, Words, inner, record, span
from hedgerow.model.scoring import VALUES

(
    ASK,  # a question
    PROBE,  # whether a question's id would be new
    TELL,  # a label
    REMEMBER,  # an id that takes no label
    TICK,  # only act on the deadlines that have passed
    REJECT,  # Python has refused the event, and the tenant hears of it in its turn
    NOTE,  # Python has dealt with the event, and has set the status
) = range(7)

# Statuses. Those up to SUPERSEDED change their tenant, and those from ORPHAN to REJECTED are rejections.
(
    ANSWERED,
    APPLIED,
    KEPT,  # a label, until its deadline
    WAITING,  # a label, for its question
    GATHERING,  # a question, for more advice
    DUPLICATE,
    ORPHAN,
    SUPERSEDED,
    OTHER_QUESTION,
    OTHER_LABEL,
    FULL,
    REFUSED,  # by the model, for the reason in ``fault``
    REJECTED,
    FRESH,
    DEFERRED,
    FORWARDED,
    DONE,  # Nothing is left to do.
) = range(17)
FAILED = 255  # the fault of a learner that raised an exception

OPERATION = record(
    head=int,  # the tenant's address, or 0 if ``status`` is already final
    key=(int, 2),
    time=int,
    clock=int,  # Deadlines before this time have passed.
    data=int,  # the address of the parts and then the inputs of a question, or of a label's outcome
    columns=int,  # for plain numbers: the address of the column of each, or 1 for a label. Otherwise 0.
    weight=float,
    target=int,
    revision=int,
    size=np.int32,  # words of data
    parts=np.int32,
    digest=np.uint32,
    source=np.int32,  # the event's position
    group=np.int32,
    kind=np.int32,
    # The outcome.
    status=np.int16,
    fault=np.int16,
    plain=np.int16,  # The answer is only ``prediction`` and ``rounds``.
    exists=np.int16,  # whether the tenant did
    prediction=float,
    rounds=int,
    answer=int,  # where it starts in the arena; for an early label, the number of its origin
    answer_size=np.int32,
    schema=np.int32,
)

# A label that ended outside the view of its own event: APPLIED, ORPHAN or REFUSED.
ENDING = record(tenant=int, time=int, origin=int, status=int, fault=int)

# Why a kernel stopped early.
NEEDS_ROOM, NEEDS_BLOCK, NEEDS_TIMERS, NEEDS_UPGRADE, NEEDS_SWEEP = range(5)
TALLY = record(
    endings=int,
    touched=int,
    traced=int,  # words of the trace
    points=int,  # of tenants' curves, in the buffer at ``point_buffer``
    point_buffer=int,
    sampler=int,  # the address of ``history.sampling.take_if_due``, or 0
    traced_rounds=int,  # in all
    needs=int,
    need=int,  # words of room, or the block to load, or the place of the row to upgrade
    origins=int,  # the last number given to an early label's origin
    cap=int,  # limits.pending
    asked=int,  # the row whose question was the last to use the scratch, or 0
    **dict.fromkeys(("turn", "run", "spent", "last"), int),  # See ``join.turns``. With a turn of 0, none is kept.
)
MOST_POINTS = 512
TRACE_HEAD = 2 + VALUES  # words of a trace's entry before those of its experts; see ``steps.trace``


class Workspace(NamedTuple):
    """What the join works with, besides the rows."""

    tally: Words
    endings: NDArray[Any]
    touched: Ints  # the heads of the tenants that have changed
    scratch: Words  # the learner's
    staging: Words  # an event's inputs or label, on their way into a row
    journal: Words
    trace: Words


@inner
def borrow_workspace(work: Workspace) -> Workspace:
    """The same workspace, to pass around without reference counting."""
    return Workspace(
        span(work.tally, 0, len(work.tally)),
        span(work.endings, 0, len(work.endings)),
        span(work.touched, 0, len(work.touched)),
        span(work.scratch, 0, len(work.scratch)),
        span(work.staging, 0, len(work.staging)),
        span(work.journal, 0, len(work.journal)),
        span(work.trace, 0, len(work.trace)),
    )
