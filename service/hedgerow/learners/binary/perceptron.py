"""The Perceptron (Rosenblatt 1958): predict 1 if w . x >= 0, and on a mistake add x to w, with the label's sign.

If some u of Euclidean length 1 gives every example its label's sign with |u . x| >= margin, and R is the largest
Euclidean length of an example, then (Novikoff 1962)

    mistakes <= (R / margin)^2.

>>> from hedgerow import Predictor
>>> learner = Predictor("perceptron")
>>> learner.answer("q1", features={"agenda": 1, "monday": 1})["score"]
0.0
>>> learner.learn("q1", 0)
>>> learner.answer("q2", features={"agenda": 1, "prize": 1})["score"]
-2.0
"""

import math

from hedgerow.jit import fields, kernel
from hedgerow.learners.binary.separators import (
    CONSTANTS,
    STATE,
    Parameters,
    add_mistake,
    margin_in_units,
    separator,
    unit,
)
from hedgerow.learners.interface import Round


@kernel
def predict(r: Round) -> float:
    score, size = fields(r.state, STATE).intercept, unit(r)
    for feature in r.features:
        score += r.experts[feature.column] * (feature.value / size)
    r.extras[0] = score
    return 1.0 if score >= 0 else 0.0


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    state = fields(r.state, STATE)
    if add_mistake(r, label, prediction):
        state.reach = max(state.reach, math.sqrt(max(state.squares, 0.0)))
    squares, size = fields(r.constants, CONSTANTS).intercept, unit(r)
    for feature in r.features:
        squares += (feature.value / size) ** 2
    state.radius = max(state.radius, math.sqrt(squares))


@kernel
def bound(r: Round) -> float:
    state = fields(r.state, STATE)
    return max(state.heaviest, 1.0) * (state.radius / margin_in_units(r)) ** 2


PERCEPTRON = separator(rule=(), predict=predict, learn=learn, bound=bound, parameters=Parameters)
