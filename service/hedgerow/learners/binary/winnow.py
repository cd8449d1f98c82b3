"""Balanced Winnow (Littlestone 1988, 1989): the Perceptron's multiplicative twin, for when few features matter.

Each feature has a weight for the label 1 and one for 0. A mistake multiplies the right one by exp(eta x) and the other
by exp(-eta x). With s the sum of the misjudged examples, that is: predict 1 if the sum of sinh(eta s_j) x_j is >= 0.

If some u whose absolute values sum to 1 gives every example its label's sign with |u . x| >= margin, and no feature
exceeds R in size, then with n features, the intercept included,

    mistakes <= ln(2n) / (eta margin - ln cosh(eta R)),

which is at most 2 ln(2n) (R / margin)^2 for eta = margin / R^2.

>>> from hedgerow import Predictor
>>> learner = Predictor("winnow")
>>> int(learner.predict("q1", features={"agenda": 1, "monday": 1}))
1
>>> learner.learn("q1", 0)
>>> int(learner.predict("q2", features={"agenda": 1, "prize": 1}))
0
"""

import math

from pydantic import Field

from hedgerow.jit import fields, kernel
from hedgerow.learners.binary import separators
from hedgerow.learners.binary.separators import CONSTANTS, STATE, add_mistake, margin_in_units, separator, unit
from hedgerow.learners.interface import Round

DEFAULT_RATE = 0.5


class Parameters(separators.Parameters):
    eta: float | None = Field(
        None,
        ge=1e-12,
        le=100,
        description=f"The rate, for features in units. By default the margin, or {DEFAULT_RATE}.",
    )


@kernel
def rate(r: Round) -> float:
    given = fields(r.constants, CONSTANTS)
    if not math.isnan(given.eta):
        return given.eta
    return DEFAULT_RATE if math.isnan(given.margin) else min(given.margin / unit(r), 1.0)


@kernel
def _weight(exponent: float, largest: float) -> float:
    """2 sinh(exponent) / exp(largest), which cannot overflow."""
    return math.copysign(math.exp(abs(exponent) - largest) * math.expm1(-2 * abs(exponent)), exponent)


@kernel
def predict(r: Round) -> float:
    eta, size, intercept = rate(r), unit(r), fields(r.state, STATE).intercept
    largest = eta * abs(intercept)
    for feature in r.features:
        largest = max(largest, eta * abs(r.experts[feature.column]))
    score = _weight(eta * intercept, largest)
    total = abs(score)
    for feature in r.features:
        if r.experts[feature.column]:
            vote = _weight(eta * r.experts[feature.column], largest) * (feature.value / size)
            score, total = score + vote, total + abs(vote)
    r.extras[0] = score / total if abs(score) > 1e-14 * total else 0.0  # Any less is a tie, but for rounding.
    return 1.0 if r.extras[0] >= 0 else 0.0


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    add_mistake(r, label, prediction)
    state, size = fields(r.state, STATE), unit(r)
    state.radius = max(state.radius, fields(r.constants, CONSTANTS).intercept)
    state.reach = max(state.reach, abs(state.intercept))
    for feature in r.features:
        state.radius = max(state.radius, abs(feature.value) / size)
        state.reach = max(state.reach, abs(r.experts[feature.column]))


@kernel
def bound(r: Round) -> float:
    eta, features = rate(r), len(r.experts) + fields(r.constants, CONSTANTS).intercept
    radius, heaviest = fields(r.state, STATE).radius, max(fields(r.state, STATE).heaviest, 1.0)
    log_cosh = math.log1p(2 * math.sinh(eta * heaviest * radius / 2) ** 2) / heaviest
    progress = eta * margin_in_units(r) - log_cosh
    return math.log(2 * max(features, 1.0)) / progress if progress > 0 else math.nan


WINNOW = separator(rule=("margin", "eta"), predict=predict, learn=learn, bound=bound, parameters=Parameters)
