"""When a tenant's curves get a point, and the kernel that takes it.

The join calls ``take_if_due`` after each round. Whether a point is due follows from the tenant's rounds and their times
alone, so the points are the same however the events were batched. A point is due every ``FIRST_STRIDE`` rounds at
first, and the stride doubles whenever the rounds do. Once a minute has passed since the last point the first stride
applies again, and after longer pauses a shorter one.
"""

from typing import Any

import numpy as np

from hedgerow.engine.head import head_at, plan_of, state_of
from hedgerow.jit import Words, compiled, fields, inner, kernel, record, span, words, words_at
from hedgerow.model.accounts import STANDING, STANDING_WORDS, take_stock
from hedgerow.model.layout import ACCOUNT_WORDS, LEDGER, LEDGER_WORDS, PLAN, PROFILE_WORDS, accounts_of, profiles_of

FIRST_STRIDE, PER_DOUBLING = 16, 16  # rounds between the first points, and points for each doubling of the rounds
MINUTE, HOUR, DAY = 60, 3600, 86_400
CHARTED = 20  # A point has so many of the most trusted experts, and the best.
SECONDS_BITS = 34  # ``head.charted`` is the number of points so far, and in these low bits the second of the last.

# Stored points hold their figures in these orders, so a new one goes at the end.
COUNTS = (
    *("time", "rounds", "recent_rounds", "mistakes", "estimated", "questions", "pending", "held", "defaulted"),
    *("early_labels", "expired", "orphaned", "duplicates", "labels", "delays"),
    "best",  # its place among the point's experts, or -1
)
SUMS = ("loss", "regret", "bound", "delay_cost", "recent_loss", "recent_regret", "extra_weight")  # NaN is for null.
_ROOM = CHARTED + 2  # It is even, so that the arrays fill whole words.
POINT = record(
    code=int,
    number=int,
    experts=int,
    sleepers=int,  # 1 if any of them has missed rounds
    **dict.fromkeys(COUNTS, int),
    **dict.fromkeys(SUMS, float),
    columns=(np.int32, _ROOM),
    weights=(np.float32, _ROOM),
    losses=(float, _ROOM),
    expert_rounds=(int, _ROOM),
)
POINT_WORDS = words(POINT)


@kernel
def is_due(before: int, rounds: int, charted: int, time: int, first: int, per_doubling: int) -> bool:
    """Whether a tenant whose rounds have gone from ``before`` to ``rounds`` has passed a multiple of its stride."""
    waited = abs(time // 1000 % 2**SECONDS_BITS - charted % 2**SECONDS_BITS)
    stride = 2 if waited >= DAY else 4 if waited >= HOUR else first
    while waited < MINUTE and rounds > 2 * per_doubling * stride:
        stride *= 2
    return rounds // stride > before // stride


@kernel
def with_point(charted: int, time: int) -> int:
    """``head.charted`` after one more point."""
    return ((charted >> SECONDS_BITS) + 1 << SECONDS_BITS) + time // 1000 % 2**SECONDS_BITS


@compiled()
def take_if_due(address: int, time: int, buffer: int, taken: int) -> float:
    """Write a point of the tenant at ``address`` after the ``taken`` that the buffer holds. Returns 1 if it did."""
    head = head_at(address)
    ledger = fields(state_of(head), LEDGER)
    if not is_due(ledger.rounds - 1, ledger.rounds, head.charted, time, FIRST_STRIDE, PER_DOUBLING):
        return 0.0
    try:
        stock = take_stock(plan_of(head), state_of(head), False, 0)
    except Exception:  # A plug-in's own code runs here. The tenant's regret record tells of the failure.
        return 0.0
    point, standing = fields(words_at(buffer + 8 * POINT_WORDS * taken, POINT_WORDS), POINT), fields(stock, STANDING)
    head.charted = with_point(head.charted, time)
    point.code, point.number, point.time = head.code, head.charted >> SECONDS_BITS, time
    point.questions, point.pending = head.questions, head.pending
    point.held, point.defaulted = head.held, head.defaulted
    point.early_labels, point.expired, point.orphaned = head.early_labels, head.expired, head.orphaned
    point.duplicates, point.labels, point.delays = head.duplicates, head.labels, head.delays
    point.rounds, point.mistakes, point.estimated = ledger.rounds, ledger.mistakes, ledger.estimated
    point.loss, point.bound, point.delay_cost = standing.loss, standing.bound, standing.delay_cost
    point.recent_rounds, point.recent_loss = standing.recent_rounds, standing.recent_loss
    point.regret = np.nan if ledger.by_features else standing.regret
    point.recent_regret = np.nan if ledger.by_features else standing.recent_regret
    point.extra_weight = standing.extra_weight
    _add_experts(point, head, stock)
    return 1.0 if len(stock) else 0.0  # The views above do not keep ``stock`` alive, and this use does.


@inner
def _add_experts(point: Any, head: Any, stock: Words) -> None:
    count, best = (len(stock) - STANDING_WORDS) // 2, int(fields(stock, STANDING).best)
    weights, losses = span(stock, STANDING_WORDS, count), span(stock, STANDING_WORDS + count, count)
    if head.shares_at:
        _weigh_by_traffic(head, weights)
    kept = 0
    for column in range(count):  # An insertion sort by falling weight, which drops what falls off the end.
        if not np.isnan(losses[column]):
            place = kept
            while count > CHARTED and place and weights[point.columns[place - 1]] < weights[column]:
                point.columns[place], place = point.columns[place - 1], place - 1
            point.columns[place], kept = column, min(kept + 1, CHARTED)
    point.best = -1
    for place in range(kept):
        if point.columns[place] == best:
            point.best = place
    if point.best < 0 <= best:
        point.columns[kept], point.best, kept = best, kept, kept + 1
    accounts, profiles = accounts_of(plan_of(head), state_of(head)), profiles_of(plan_of(head), state_of(head))
    point.experts, point.sleepers = kept, 0
    for place in range(kept):
        at = point.columns[place]
        point.weights[place], point.losses[place] = weights[at], losses[at]
        point.expert_rounds[place] = profiles[at].rounds + (accounts[at].rounds if at < len(accounts) else 0)
        point.sleepers |= point.expert_rounds[place] < point.rounds


@inner
def _weigh_by_traffic(head: Any, weights: Words) -> None:
    """A contextual router's weights are its arms' shares of the recent traffic, as in its regret record."""
    shape, state, profiles = fields(plan_of(head), PLAN), state_of(head), profiles_of(plan_of(head), state_of(head))
    first = LEDGER_WORDS + shape.state + len(profiles) * (ACCOUNT_WORDS + PROFILE_WORDS) + head.shares_at - 1
    total = 0.0
    for column in range(fields(state, LEDGER).columns):
        if not (np.isnan(weights[column]) or profiles[column].shadow):
            total += state[first + column * shape.expert]
    for column in range(fields(state, LEDGER).columns if total else 0):
        if not (np.isnan(weights[column]) or profiles[column].shadow):
            weights[column] = state[first + column * shape.expert] / total
