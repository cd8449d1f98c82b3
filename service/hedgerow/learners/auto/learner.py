"""``auto``, the default learner. It has no parameter, needs no range of losses, and takes O(d) time and space.

    guard        mutes glitches in the advice, and draws in wild labels
    members      four weightings of the experts, each best on some kind of data, and their blend
    correction   removes the part of the blend's error that the latest labels foretell
    net          takes over if the regret against any expert passes a threshold, which proves the bound

If V sums the square of the most that any expert won by in each round, the bound is 2 sqrt(V ln d), plus what the net
overshoots by and the guard's allowance. Both are usually small. docs/auto.md has the argument.

>>> from hedgerow import Predictor
>>> auto = Predictor("auto")
>>> advice = [[69_000 + day, 70_500 + day, 72_000 + day] for day in range(100)]
>>> _ = auto.run(advice, [70_000 + day for day in range(100)], experts=["a", "b", "c"])
>>> round(auto.predict("glitch", {"a": 69_100, "b": 70_600, "c": 1e9}), -3)
70000.0
"""

import math

from hedgerow.jit import compiled, fields, kernel
from hedgerow.learners import guard
from hedgerow.learners.auto import correction, members, net
from hedgerow.learners.auto.state import EXPERT, MEMO, STATE
from hedgerow.learners.interface import Learner, Round, Shape
from hedgerow.learners.losses import LINEAR, ZERO_ONE


@compiled(no_cpython_wrapper=True)
def combine(r: Round) -> float:
    memo = fields(r.memo, MEMO)
    low, high = guard.heard_range(r)
    memo.blend, memo.rounds = members.predict(r), r.rounds
    prediction = correction.predict(r, memo.blend, low, high)  # Under LINEAR its gains stay 0.
    if net.is_needed(r):
        return net.predict(r)
    if r.loss == ZERO_ONE and abs(prediction - 0.5) > 1e-9:
        return 1.0 if prediction > 0.5 else 0.0
    return prediction


@kernel
def predict(r: Round) -> float:
    guard.screen(r)
    return combine(r)


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    if guard.review(r, label, prediction):
        prediction = guard.amend(r, label, prediction, combine(r))
    regrets = guard.regrets(r, label, prediction, False)
    advice, worst, best = guard.heard(r), math.inf, -math.inf
    for i in range(len(advice)):
        if not math.isnan(advice[i]):
            worst, best = min(worst, regrets[i]), max(best, regrets[i])
    believed = fields(r.state, STATE).level
    weight, fade = members.importance(r, best - worst)
    members.learn(r, regrets, best, believed, weight, fade)
    if r.loss != LINEAR:
        correction.learn(r, believed, weight)
    net.learn(r, regrets, best)


@kernel
def bound(r: Round) -> float:
    return net.bound(r) + fields(r.state, STATE).allowance


SHAPE = Shape(
    state=STATE,
    expert=EXPERT,
    memo=MEMO,
    work=members.WORK,
    work_per_expert=members.WORK_PER_EXPERT,
)
AUTO = Learner(predict=predict, learn=learn, bound=bound, shape=lambda _: SHAPE, linearises=True)
